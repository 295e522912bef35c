//! Prepares the regular expressions in matchers for the parser, which compiles them as Rust does.

use std::borrow::Cow;

use regex_syntax::ast::{Ast, RepetitionKind, RepetitionRange};

use super::tokens::{Class, Token, string_literal};

/// Go refuses a pattern that repeats anything more often.
pub(super) const MAX_REPEATS: u64 = 1000;
/// What a Unicode class such as `\pL` costs to compile, in characters.
const UNICODE_CLASS_SIZE: u64 = 200;

/// The strings that follow `=~` or `!~`, with the patterns that they hold.
pub(super) fn patterns<'t>(
    tokens: &'t [Token<'t>],
) -> impl Iterator<Item = (&'t Token<'t>, String)> {
    let pairs = tokens
        .windows(2)
        .filter(|pair| pair[1].class == Class::Text && pair[0].is_any(&["=~", "!~"]));
    pairs.filter_map(|pair| {
        Some((&pair[1], promql_parser::util::unquote_string(pair[1].text).ok()?))
    })
}

/// In Go `\w`, `\d` and `\s` are ASCII. Spelt so, they mean the same to Rust, where the Unicode
/// classes take megabytes once they are repeated.
pub(super) fn with_ascii_classes<'t>(text: &'t str, tokens: &[Token<'_>]) -> Cow<'t, str> {
    if !text.contains('\\') {
        return text.into();
    }
    let (mut rewritten, mut done) = (String::new(), 0);
    for (token, pattern) in patterns(tokens) {
        let ascii = ascii_classes(&pattern);
        if ascii != pattern {
            rewritten += &text[done..token.start];
            rewritten += &string_literal(&ascii);
            done = token.span().end;
        }
    }
    (rewritten + &text[done..]).into()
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
    let needs_parsing = pattern.contains('{') || pattern.contains("\\p") || pattern.contains("\\P");
    let ast = needs_parsing.then(|| regex_syntax::ast::parse::Parser::new().parse(pattern).ok());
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

/// Whether a pattern sets a flag that Rust has and Go lacks, such as `(?x)`.
pub(super) fn has_foreign_flag(pattern: &str) -> bool {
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
