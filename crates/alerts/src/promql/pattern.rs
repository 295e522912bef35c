//! Prepares the regular expressions in matchers for the parser, which compiles them as Rust does.

use std::borrow::Cow;

use promql_parser::label;
use regex_syntax::ast::{Ast, ErrorKind, RepetitionKind, RepetitionRange, Visitor};

use super::dialect::has_placeholder;
use super::matcher::{MatchOp, Matcher, Pattern, may_be_large};
use super::tokens::{Class, Token, scan, string_literal};

/// Go refuses a pattern that repeats anything more often.
pub(super) const MAX_REPEATS: u64 = 1000;
/// What a Unicode class such as `\pL` costs to compile, in characters.
const UNICODE_CLASS_SIZE: u64 = 200;

/// The positions of the strings that follow `=~` or `!~`, with the patterns that they hold.
pub(super) fn patterns(tokens: &[Token<'_>]) -> impl Iterator<Item = (usize, String)> {
    let strings = (1..tokens.len()).filter(|&index| {
        tokens[index].class == Class::Text && tokens[index - 1].is_any(&["=~", "!~"])
    });
    strings.filter_map(|index| {
        Some((index, promql_parser::util::unquote_string(tokens[index].text).ok()?))
    })
}

/// How many characters an expression's counted repetitions stand for.
pub(crate) fn repeated_size(text: &str) -> u64 {
    let has_count = text
        .as_bytes()
        .windows(2)
        .any(|pair| matches!(pair, [b'{', b'0'..=b'9'] | [b'\\', b'p' | b'P']));
    let tokens = if has_count { scan(text) } else { Vec::new() };
    patterns(&tokens)
        .fold(0, |total, (_, pattern)| total.saturating_add(size_and_repeats(&pattern).0))
}

/// The text for the parser.
///
/// In Go `\w`, `\d` and `\s` are ASCII. Spelt so, they mean the same to Rust, where the Unicode
/// classes take megabytes once they are repeated.
///
/// So that the parser need not compile a pattern, it is given `=` for `=~`, and [`restore`] puts the
/// pattern back.
pub(super) fn for_parser<'t>(text: &'t str, tokens: &[Token<'_>]) -> Cow<'t, str> {
    if !text.contains('~') {
        return text.into();
    }
    let (mut rewritten, mut done) = (String::new(), 0);
    let braces: Vec<_> = (0..tokens.len()).filter(|&index| tokens[index].text == "{").collect();
    for (index, pattern) in patterns(tokens) {
        let (operator, ascii) = (&tokens[index - 1], ascii_classes(&pattern));
        // Without a metric's name, the parser must know whether a pattern matches nothing at all.
        let brace = braces[..braces.partition_point(|brace| *brace < index)].last();
        let before_braces = brace.and_then(|brace| tokens.get(brace.checked_sub(1)?));
        let is_named = before_braces.is_some_and(|token| {
            token.class == Class::Word
                && !token.is_any(&["bool", "group_left", "group_right"])
                && !token.is_operator()
        });
        rewritten += &text[done..operator.start];
        rewritten += match operator.text {
            _ if !is_named || Pattern::shared(&ascii).is_none() => operator.text,
            "=~" => "=",
            _ => "!=",
        };
        rewritten +=
            &if ascii == pattern { tokens[index].text.to_owned() } else { string_literal(&ascii) };
        done = tokens[index].span().end;
    }
    (rewritten + &text[done..]).into()
}

/// A selector's matchers, in the order of its `tokens`, with the operators that were written.
pub(super) fn restore(parsed: &[label::Matcher], tokens: &[Token<'_>]) -> Vec<Matcher> {
    let is_named = tokens.first().is_some_and(|token| token.class == Class::Word);
    let mut operators =
        tokens.iter().filter(|token| is_named && token.is_any(&["=", "!=", "=~", "!~"]));
    let restored = parsed.iter().map(|label::Matcher { op, name, value }| {
        let shared = || Pattern::shared(value).expect("it was accepted before");
        let op = match (op, operators.next().map(|operator| operator.text)) {
            (label::MatchOp::Equal, Some("=~")) => MatchOp::Re(shared()),
            (label::MatchOp::NotEqual, Some("!~")) => MatchOp::NotRe(shared()),
            (label::MatchOp::Equal, _) => MatchOp::Equal,
            (label::MatchOp::NotEqual, _) => MatchOp::NotEqual,
            (label::MatchOp::Re(regex), _) => MatchOp::Re(Pattern::compiled(value, regex.clone())),
            (label::MatchOp::NotRe(regex), _) => {
                MatchOp::NotRe(Pattern::compiled(value, regex.clone()))
            }
        };
        Matcher { op, name: name.clone(), value: value.clone() }
    });
    restored.collect()
}

fn ascii_classes(pattern: &str) -> String {
    let (mut ascii, mut is_in_class, mut characters) = (String::new(), false, pattern.chars());
    while let Some(character) = characters.next() {
        let Some(escaped) = (character == '\\').then(|| characters.next()).flatten() else {
            is_in_class = character == '['
                || (is_in_class && (character != ']' || ascii.ends_with([':', '[', '^'])));
            ascii.push(character);
            continue;
        };
        let class = match escaped {
            'w' => "[:word:]",
            'W' => "[:^word:]",
            'd' => "[:digit:]",
            'D' => "[:^digit:]",
            's' => "[:space:]",
            'S' => "[:^space:]",
            _ => {
                ascii.extend(['\\', escaped]);
                continue;
            }
        };
        ascii.extend(if is_in_class { ["", class, ""] } else { ["[", class, "]"] });
    }
    ascii
}

/// How many characters a pattern stands for once its repetitions are written out, and how often
/// anything in it is repeated.
pub(super) fn size_and_repeats(pattern: &str) -> (u64, u64) {
    let ast =
        may_be_large(pattern).then(|| regex_syntax::ast::parse::Parser::new().parse(pattern).ok());
    ast.flatten().map_or((0, 1), |ast| measure(&ast, pattern))
}

fn measure(ast: &Ast, pattern: &str) -> (u64, u64) {
    let together = |parts: &[Ast]| {
        let measured = parts.iter().map(|part| measure(part, pattern));
        measured.fold((0_u64, 1), |sum, part| (sum.0.saturating_add(part.0), sum.1.max(part.1)))
    };
    match ast {
        Ast::Repetition(repetition) => {
            let times = match repetition.op.kind {
                RepetitionKind::Range(
                    RepetitionRange::Exactly(times)
                    | RepetitionRange::AtLeast(times)
                    | RepetitionRange::Bounded(_, times),
                ) => u64::from(times.max(1)),
                _ => 1,
            };
            let (size, repeats) = measure(&repetition.ast, pattern);
            (size.saturating_mul(times), repeats.saturating_mul(times))
        }
        Ast::Group(group) => measure(&group.ast, pattern),
        Ast::Concat(concat) => together(&concat.asts),
        Ast::Alternation(alternation) => together(&alternation.asts),
        _ => {
            let written = &pattern[ast.span().start.offset..ast.span().end.offset];
            let classes = written.matches("\\p").chain(written.matches("\\P")).count() as u64;
            (1 + classes * UNICODE_CLASS_SIZE, 1)
        }
    }
}

/// Why Go refuses a pattern, where the parser would take it or could not be sure.
pub(super) fn why_go_refuses(pattern: &str) -> Option<&'static str> {
    struct Stacked;
    impl Visitor for Stacked {
        type Output = ();
        type Err = ();

        fn finish(self) -> Result<(), ()> {
            Ok(())
        }

        fn visit_pre(&mut self, ast: &Ast) -> Result<(), ()> {
            match ast {
                Ast::Repetition(outer) if matches!(*outer.ast, Ast::Repetition(_)) => Err(()),
                _ => Ok(()),
            }
        }
    }
    // Most patterns have no group, no escape and no repetition of a repetition.
    let is_stacked = |pair: &[u8]| b"*+?}".contains(&pair[0]) && b"*+?{".contains(&pair[1]);
    if !pattern.contains(['(', ')', '\\']) && !pattern.as_bytes().windows(2).any(is_stacked) {
        return None;
    }
    if has_foreign_flag(pattern) {
        return Some("the flags are `i`, `m`, `s` and `U`");
    }
    match regex_syntax::ast::parse::Parser::new().parse(pattern) {
        _ if pattern.contains("\\Q") || has_placeholder(pattern) => None,
        Ok(ast) => {
            regex_syntax::ast::visit(&ast, Stacked).err().map(|()| "a repetition is repeated")
        }
        Err(error) => match error.kind() {
            ErrorKind::GroupUnopened if !pattern.contains('[') => Some("unopened group"),
            // With a further digit it is an octal number.
            ErrorKind::UnsupportedBackreference => {
                let (escape, after) = pattern.split_at_checked(error.span().end.offset)?;
                (!escape.ends_with('0') && !after.starts_with(|c: char| c.is_ascii_digit()))
                    .then_some("there are no backreferences")
            }
            _ => None,
        },
    }
}

/// Whether a pattern sets a flag that Rust has and Go lacks, such as `(?x)`.
fn has_foreign_flag(pattern: &str) -> bool {
    pattern.match_indices("(?").any(|(start, _)| {
        let mut flags =
            pattern[start + 2..].chars().take_while(|c| c.is_ascii_alphabetic() || *c == '-');
        !pattern[..start].contains(['\\', '[']) && flags.any(|flag| "xuR".contains(flag))
    })
}

/// Whether a label's value was surely meant as a regular expression. `*.example.org`, `1.2.3` and
/// Envoy's `outbound|80||shop` are real values.
pub(crate) fn looks_like_pattern(value: &str) -> bool {
    let is_word = |part: &str| {
        !part.is_empty() && part.chars().all(|c| c.is_alphanumeric() || "_-.()".contains(c))
    };
    let is_list = value.contains('|') && value.split('|').all(is_word) && !value.contains("bound|");
    let is_status = matches!(value.as_bytes(), [b'1'..=b'5', b'.', b'.']);
    let has_operator = [".*", ".+", "\\.", "[0-9]", "[a-z]", "\\d", "\\w"]
        .iter()
        .any(|operator| value.contains(operator));
    let is_anchored = value.starts_with('^') && value.ends_with('$');
    (is_list || is_status || has_operator || is_anchored)
        && !value.contains("{{")
        && !value.contains("${")
}
