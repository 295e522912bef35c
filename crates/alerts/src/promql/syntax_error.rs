//! Finds the place and the cause behind the parser's failure, which often says only "invalid".

use std::ops::Range;

use regex_syntax::ast::ErrorKind;

use super::dialect::nearest_function;
use super::tokens::{Class, Token};
use super::{ParseError, SyntaxError, duration, has_placeholder};

pub(super) fn explain(text: &str, tokens: &[Token<'_>], message: &str) -> ParseError {
    let Some((first, last)) = tokens.first().zip(tokens.last()) else {
        return ParseError::Broken(syntax_error(0..text.len(), "it is empty"));
    };
    if let Some(syntax_error) =
        unbalanced(tokens).or_else(|| tokens.iter().find_map(foreign_operator))
    {
        return ParseError::Broken(syntax_error);
    }
    if last.is_operator() {
        return ParseError::Broken(syntax_error(
            last.span(),
            format!("nothing follows `{}`", last.text),
        ));
    }
    let whole = first.start..last.span().end;
    if let Some(pattern) = message.strip_prefix("illegal regex for ") {
        return bad_pattern(tokens, pattern, whole);
    }
    let found = unknown_function(tokens, message)
        .or_else(|| tokens.iter().find_map(bad_duration))
        .or_else(|| message.starts_with("invalid promql").then(|| stray_token(tokens))?)
        .or_else(|| misused_function(tokens, message));
    ParseError::NotPromQl(found.unwrap_or_else(|| syntax_error(whole, in_users_terms(message))))
}

fn syntax_error(at: Range<usize>, why: impl Into<String>) -> SyntaxError {
    SyntaxError { at, why: why.into(), instead: None }
}

fn in_users_terms(message: &str) -> String {
    message
        .replace("invalid promql query", "it is not PromQL")
        .replace("type matrix", "a range such as `[5m]`")
        .replace("type vector", "an instant vector")
        .replace("got matrix", "got a range")
        .replace("got vector", "got an instant vector")
        .replace('\'', "`")
}

fn unbalanced(tokens: &[Token<'_>]) -> Option<SyntaxError> {
    let mut open = Vec::new();
    for token in tokens {
        match token.text {
            _ if token.class == Class::UnclosedText => {
                return Some(syntax_error(token.span(), "this string is never closed"));
            }
            "(" | "[" | "{" => open.push(token),
            ")" | "]" | "}" => match open.pop() {
                Some(opener)
                    if matches!(
                        (opener.text, token.text),
                        ("(", ")") | ("[", "]") | ("{", "}")
                    ) => {}
                Some(opener) => {
                    open.push(opener);
                    break;
                }
                None => {
                    return Some(syntax_error(
                        token.span(),
                        format!("`{}` closes nothing", token.text),
                    ));
                }
            },
            _ => {}
        }
    }
    open.pop()
        .map(|opener| syntax_error(opener.span(), format!("`{}` is never closed", opener.text)))
}

fn foreign_operator(token: &Token<'_>) -> Option<SyntaxError> {
    let meant = match (token.text, token.within == Some('{')) {
        ("&&", false) => "and",
        ("||", false) => "or",
        ("=>", false) => ">=",
        ("=<", false) => "<=",
        ("<>", _) => "!=",
        ("=", false) => "==",
        ("==", true) => "=",
        _ => return None,
    };
    let why = format!("PromQL writes `{meant}` here, not `{}`", token.text);
    Some(SyntaxError { at: token.span(), why, instead: Some(meant.to_owned()) })
}

/// The parser uses Rust's regular expressions and Prometheus uses Go's. Only what both refuse counts.
fn bad_pattern(tokens: &[Token<'_>], pattern: &str, whole: Range<usize>) -> ParseError {
    let error = regex_syntax::ast::parse::Parser::new().parse(pattern).err();
    let read_alike = !pattern.contains("\\Q")
        && !pattern.contains('{')
        && pattern.split(']').all(|part| part.matches('[').count() < 2)
        && !has_placeholder(pattern);
    let certain = error.filter(|_| read_alike).filter(|error| {
        matches!(
            error.kind(),
            ErrorKind::GroupUnclosed
                | ErrorKind::GroupUnopened
                | ErrorKind::ClassUnclosed
                | ErrorKind::ClassRangeInvalid
                | ErrorKind::RepetitionMissing
                | ErrorKind::UnsupportedLookAround
        )
    });
    let Some(error) = certain else {
        return ParseError::NotChecked(
            "the parser lacks one of its regular expressions".to_owned(),
        );
    };
    let holds_it = |token: &&Token<'_>| {
        promql_parser::util::unquote_string(token.text).is_ok_and(|text| text == pattern)
    };
    let at = tokens.iter().find(holds_it).map_or(whole, Token::span);
    ParseError::Broken(syntax_error(at, format!("bad regular expression ({})", error.kind())))
}

fn named_in<'t>(tokens: &'t [Token<'t>], message: &str) -> impl Iterator<Item = &'t Token<'t>> {
    let name = message.split('\'').nth(1);
    let calls = tokens.windows(2).filter(|pair| pair[1].text == "(").map(|pair| &pair[0]);
    calls.filter(move |token| Some(token.text) == name)
}

fn unknown_function(tokens: &[Token<'_>], message: &str) -> Option<SyntaxError> {
    let token =
        named_in(tokens, message).next().filter(|_| message.contains("unknown function"))?;
    let why = format!("there is no function `{}`", token.text);
    Some(SyntaxError {
        at: token.span(),
        why,
        instead: nearest_function(token.text).map(Into::into),
    })
}

/// The message names a function but not which call of it, so only a sole call is pointed at.
fn misused_function(tokens: &[Token<'_>], message: &str) -> Option<SyntaxError> {
    let mut calls = named_in(tokens, message);
    let call = calls.next().filter(|_| calls.next().is_none())?;
    Some(syntax_error(call.span(), in_users_terms(message)))
}

fn bad_duration(token: &Token<'_>) -> Option<SyntaxError> {
    // The parser's own function for this panics on the likes of `5x`.
    let hex = token.text.strip_prefix("0x").or(token.text.strip_prefix("0X"));
    let is_number = token.text.parse::<f64>().is_ok()
        || hex.is_some_and(|digits| i64::from_str_radix(digits, 16).is_ok());
    let is_bad =
        token.class == Class::Number && !is_number && duration::seconds(token.text).is_none();
    is_bad.then(|| SyntaxError {
        at: token.span(),
        why: format!("`{}` is neither a number nor a duration such as `1h30m`", token.text),
        instead: duration::intended(token.text),
    })
}

/// The first token that cannot follow the one before it.
fn stray_token(tokens: &[Token<'_>]) -> Option<SyntaxError> {
    const KEYWORDS: &[&str] =
        &["by", "without", "on", "ignoring", "group_left", "group_right", "bool", "offset"];
    let is_operand = |token: &Token<'_>| {
        token.class != Class::Sign && !token.is_operator() && !token.is_any(KEYWORDS)
    };
    let stray = tokens.windows(2).find(|pair| {
        let (before, token) = (&pair[0], &pair[1]);
        let ends_operand = is_operand(before) || before.is_any(&["]", "}"]);
        (ends_operand && is_operand(token))
            || (before.is_any(&["]", "}"]) && token.is_any(&["by", "without"]))
            || (before.is_operator()
                && (token.is_operator() || token.text == ")")
                && !token.is_any(&["+", "-"]))
    })?;
    Some(syntax_error(
        stray[1].span(),
        format!("`{}` cannot follow `{}`", stray[1].text, stray[0].text),
    ))
}
