//! The part of Go's template language that strategies use.

use serde_json::Value;

/// Deeper than any template that a person wrote, and shallow enough for the stack.
const MAX_DEPTH: usize = 32;
const FUNCTIONS: [&str; 10] =
    ["and", "default", "eq", "index", "lower", "ne", "not", "or", "quote", "upper"];

#[derive(Debug)]
pub(super) enum Node<'a> {
    Text(&'a str),
    Print(Term<'a>),
    If(Term<'a>, Vec<Node<'a>>, Vec<Node<'a>>),
}

#[derive(Clone, Debug)]
pub(super) enum Term<'a> {
    /// With its leading dot.
    Path(&'a str),
    Literal(Value),
    Call(&'a str, Vec<Term<'a>>),
}

#[derive(Clone, Debug, PartialEq)]
enum Token<'a> {
    Word(&'a str),
    Text(String),
    Sign(char),
}

enum Piece<'a> {
    Text(&'a str),
    Action(Vec<Token<'a>>),
}

pub(super) fn parse(template: &str) -> Result<Vec<Node<'_>>, String> {
    let pieces = pieces(template)?;
    match block(&mut pieces.iter(), 0)? {
        (nodes, []) => Ok(nodes),
        _ => Err("`else` or `end` without an `if`".to_owned()),
    }
}

fn pieces(mut rest: &str) -> Result<Vec<Piece<'_>>, String> {
    let mut pieces = Vec::new();
    while let Some((text, action)) = rest.split_once("{{") {
        let trimming =
            action.strip_prefix('-').filter(|rest| rest.starts_with(char::is_whitespace));
        pieces.push(Piece::Text(if trimming.is_some() { text.trim_end() } else { text }));
        rest = trimming.unwrap_or(action);
        pieces.extend(
            Some(tokens(&mut rest)?).filter(|tokens| !tokens.is_empty()).map(Piece::Action),
        );
    }
    pieces.push(Piece::Text(rest));
    Ok(pieces)
}

/// Reads up to the end of an action, and past it.
fn tokens<'a>(rest: &mut &'a str) -> Result<Vec<Token<'a>>, String> {
    let mut tokens = Vec::new();
    loop {
        let text = rest.trim_start();
        if let Some(after) =
            text.strip_prefix("}}").or(text.strip_prefix("-}}").map(str::trim_start))
        {
            *rest = after;
            return Ok(tokens);
        }
        if let Some(comment) = text.strip_prefix("/*") {
            *rest = comment.split_once("*/").ok_or("a comment is not closed")?.1;
            continue;
        }
        let (token, length) = match text.chars().next().ok_or("`{{` is not closed")? {
            sign @ ('(' | ')' | '|') => (Token::Sign(sign), 1),
            '`' => {
                let raw = text[1..].split_once('`').ok_or("a string is not closed")?.0;
                (Token::Text(raw.to_owned()), raw.len() + 2)
            }
            '"' => {
                let mut strings = serde_json::Deserializer::from_str(text).into_iter();
                let string = strings.next().and_then(Result::ok).ok_or("a string is malformed")?;
                (Token::Text(string), strings.byte_offset())
            }
            other => {
                let is_inside = |c: char| c.is_alphanumeric() || "._".contains(c);
                let sign = usize::from(other == '-');
                match text[sign..].find(|c| !is_inside(c)).unwrap_or(text.len() - sign) {
                    0 => return Err(format!("`{other}` is not supported")),
                    length => (Token::Word(&text[..sign + length]), sign + length),
                }
            }
        };
        tokens.push(token);
        *rest = &text[length..];
    }
}

type Pieces<'p, 'a> = std::slice::Iter<'p, Piece<'a>>;

/// The nodes up to an `else` or `end`, and that action; no action at the end of the text.
fn block<'p, 'a>(
    pieces: &mut Pieces<'p, 'a>,
    depth: usize,
) -> Result<(Vec<Node<'a>>, &'p [Token<'a>]), String> {
    let mut nodes = Vec::new();
    while let Some(piece) = pieces.next() {
        nodes.push(match piece {
            Piece::Text(text) => Node::Text(text),
            Piece::Action(tokens) => match tokens.as_slice() {
                [Token::Word("else" | "end"), ..] => return Ok((nodes, tokens)),
                [Token::Word("if"), condition @ ..] => branches(condition, pieces, depth + 1)?,
                tokens => Node::Print(whole_pipeline(tokens)?),
            },
        });
    }
    Ok((nodes, &[]))
}

fn branches<'a>(
    condition: &[Token<'a>],
    pieces: &mut Pieces<'_, 'a>,
    depth: usize,
) -> Result<Node<'a>, String> {
    if depth > MAX_DEPTH {
        return Err("it is nested too deeply".to_owned());
    }
    let unclosed = || "an `if` has no `end`".to_owned();
    let (then, closer) = block(pieces, depth)?;
    let otherwise = match closer {
        [Token::Word("end")] => Vec::new(),
        [Token::Word("else"), Token::Word("if"), next @ ..] => {
            vec![branches(next, pieces, depth + 1)?]
        }
        [Token::Word("else")] => match block(pieces, depth)? {
            (nodes, [Token::Word("end")]) => nodes,
            _ => return Err(unclosed()),
        },
        _ => return Err(unclosed()),
    };
    Ok(Node::If(whole_pipeline(condition)?, then, otherwise))
}

fn whole_pipeline<'a>(mut tokens: &[Token<'a>]) -> Result<Term<'a>, String> {
    if tokens.iter().filter(|token| matches!(token, Token::Sign('(' | '|'))).count() > MAX_DEPTH {
        return Err("it is nested too deeply".to_owned());
    }
    let term = pipeline(&mut tokens, None)?;
    if tokens.is_empty() { Ok(term) } else { Err("`)` without a `(`".to_owned()) }
}

/// What is piped in becomes the last argument.
fn pipeline<'a>(tokens: &mut &[Token<'a>], piped: Option<Term<'a>>) -> Result<Term<'a>, String> {
    let mut function = None;
    if let [Token::Word(name), rest @ ..] = *tokens
        && FUNCTIONS.contains(name)
    {
        (function, *tokens) = (Some(*name), rest);
    }
    let mut terms = Vec::new();
    while !matches!(*tokens, [] | [Token::Sign(')' | '|'), ..]) {
        terms.push(term(tokens)?);
    }
    terms.extend(piped);
    let command = match function {
        Some(name) => Term::Call(name, terms),
        None => {
            terms.pop().filter(|_| terms.is_empty()).ok_or("expected one value, or a function")?
        }
    };
    match *tokens {
        [Token::Sign('|'), rest @ ..] => {
            *tokens = rest;
            pipeline(tokens, Some(command))
        }
        _ => Ok(command),
    }
}

fn term<'a>(tokens: &mut &[Token<'a>]) -> Result<Term<'a>, String> {
    match tokens.split_off_first() {
        Some(Token::Text(text)) => Ok(Term::Literal(text.clone().into())),
        Some(Token::Word(path)) if path.starts_with('.') => Ok(Term::Path(path)),
        Some(Token::Word(word)) => serde_json::from_str(word).map(Term::Literal).map_err(|_| {
            format!("`{word}` is not supported; there are `if` and {}", FUNCTIONS.join(", "))
        }),
        _ => {
            let inner = pipeline(tokens, None)?;
            tokens.split_off_first().map(|_| inner).ok_or_else(|| "a `(` is not closed".to_owned())
        }
    }
}
