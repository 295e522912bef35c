//! What Go's `text/template` refuses to parse, given the functions and variables of a ruler.

use std::ops::Range;

use tenantry_findings::Engine;
use tenantry_manifests::nearest;

use super::tokens::{Action, Kind, TemplateError, Token, actions};

const VARIABLES: [&str; 5] = ["$labels", "$value", "$externalLabels", "$externalURL", "$"];
const VMALERT_VARIABLES: [&str; 7] =
    ["$expr", "$alertID", "$groupID", "$activeAt", "$for", "$type", "$isPartial"];
/// Prometheus' own, then Go's, then those that Mimir adds.
const FUNCTIONS: &str = "humanize humanizePercentage humanizeDuration humanize1024 \
    humanizeTimestamp query first label value strvalue args reReplaceAll safeHtml match title \
    toUpper toLower graphLink tableLink sortByLabel stripPort stripDomain toTime \
    pathPrefix externalURL parseDuration printf print println index slice len and \
    or not eq ne lt le gt ge call html js urlquery tenantID grafanaExploreURL queryFromGeneratorURL";
/// With the minor version of Prometheus 3 that brought each.
const NEWER_FUNCTIONS: [(&str, u32); 3] = [("now", 6), ("toDuration", 6), ("urlQueryEscape", 8)];
const VMALERT_FUNCTIONS: &str = "crlfEscape quotesEscape jsonEscape htmlEscape pathEscape queryEscape parseDurationTime formatTime";
const LITERALS: [&str; 3] = ["true", "false", "nil"];
/// Of parentheses, which are parsed by recursion.
const MAX_NESTING: usize = 100;

/// Whether a template uses a variable that only vmalert defines.
pub(crate) fn needs_vmalert(template: &str) -> bool {
    // `$expr`, `$for` and `$type` are as likely to be slips.
    ["$alertID", "$groupID", "$activeAt"].iter().any(|variable| template.contains(variable))
}

/// The first thing that keeps a template from being loaded. `minor_version` is that of Prometheus 3.
pub(crate) fn syntax_error(
    template: &str,
    engine: Engine,
    minor_version: u32,
) -> Option<TemplateError> {
    let mut parser = Parser {
        is_vmalert: engine == Engine::VictoriaMetrics,
        minor_version,
        declared: Vec::new(),
        blocks: Vec::new(),
    };
    let parsed = actions(template)
        .and_then(|actions| actions.iter().try_for_each(|action| parser.action(action)));
    parsed.err().or_else(|| Some((parser.blocks.pop()?.span, "this block has no `end`".to_owned())))
}

struct Parser<'t> {
    is_vmalert: bool,
    minor_version: u32,
    declared: Vec<&'t str>,
    blocks: Vec<Block<'t>>,
}

struct Block<'t> {
    keyword: &'t str,
    span: Range<usize>,
    /// How many variables were declared before it.
    outer_variables: usize,
    has_else: bool,
}

impl<'t> Parser<'t> {
    fn action(&mut self, action: &Action<'t>) -> Result<(), TemplateError> {
        let (keyword, span) = (action.keyword(), &action.span);
        let fail = |why: String| Err((span.clone(), why));
        let arguments = action.tokens.get(1..).unwrap_or_default();
        if matches!(keyword, "if" | "with" | "range" | "define" | "block") {
            self.blocks.push(Block {
                keyword,
                span: span.clone(),
                outer_variables: self.declared.len(),
                has_else: false,
            });
        }
        let declares_two = |tokens: &[Token<'_>]| matches!(tokens, [first, comma, ..] if first.kind == Kind::Variable && comma.text == ",");
        if keyword != "range" && (declares_two(&action.tokens) || declares_two(arguments)) {
            return fail("only `range` declares two variables".to_owned());
        }
        match (keyword, arguments) {
            ("if" | "with" | "range", _) => self.pipeline(arguments, span, 0),
            ("end", []) => {
                let Some(block) = self.blocks.pop() else {
                    return fail("`end` closes nothing".to_owned());
                };
                self.declared.truncate(block.outer_variables);
                Ok(())
            }
            ("else", _) => {
                let open = self.blocks.last_mut().filter(|block| {
                    !block.has_else && !matches!(block.keyword, "define" | "block")
                });
                match (open, arguments) {
                    (Some(block), []) => {
                        block.has_else = true;
                        Ok(())
                    }
                    (Some(block), [again, rest @ ..])
                        if again.text == block.keyword && again.text != "range" =>
                    {
                        self.pipeline(rest, span, 0)
                    }
                    _ => fail("this `else` does not continue the block that it is in".to_owned()),
                }
            }
            ("break" | "continue", [])
                if self.blocks.iter().any(|block| block.keyword == "range" && !block.has_else) =>
            {
                Ok(())
            }
            ("end" | "break" | "continue", _) => fail(format!("`{keyword}` cannot stand here")),
            ("define" | "template", [name]) if name.kind == Kind::Text => Ok(()),
            ("template" | "block", [name, rest @ ..]) if name.kind == Kind::Text => {
                self.pipeline(rest, span, 0)
            }
            ("define" | "template" | "block", _) => {
                fail(format!("`{keyword}` takes a name in double quotes"))
            }
            _ => self.pipeline(&action.tokens, span, 0),
        }
    }

    /// Commands apart by `|`, perhaps after a declaration.
    fn pipeline(
        &mut self,
        tokens: &[Token<'t>],
        within: &Range<usize>,
        depth: usize,
    ) -> Result<(), TemplateError> {
        let mut rest = self.declaration(tokens);
        if rest.is_empty() {
            return Err((within.clone(), "a value is missing here".to_owned()));
        }
        let (mut is_piped, mut starts_command) = (false, true);
        while let [token, after @ ..] = rest {
            let fail = |why: &str| Err((token.span(), format!("`{}` {why}", token.text)));
            if token.text == "|" && !starts_command {
                (rest, is_piped, starts_command) = (after, true, true);
                continue;
            }
            let is_literal = matches!(token.kind, Kind::Text | Kind::Number | Kind::Dot)
                || LITERALS.contains(&token.text);
            if is_literal && is_piped && starts_command {
                return fail("is not a function, so nothing can be piped into it");
            }
            if !starts_command && !token.follows_space {
                return fail("cannot stand here: arguments are set apart by spaces");
            }
            rest = match token.kind {
                Kind::Sign if token.text == "(" => {
                    let Some(length) = closing_parenthesis(after) else {
                        return fail("is never closed");
                    };
                    if depth < MAX_NESTING {
                        self.pipeline(&after[..length], &token.span(), depth + 1)?;
                    }
                    &after[length + 1..]
                }
                Kind::Sign => return fail("cannot stand here"),
                Kind::Word if !is_literal => self.function(token).map(|()| after)?,
                Kind::Variable => self.variable(token).map(|()| after)?,
                _ => after,
            };
            let is_chained =
                |next: &&Token<'_>| !is_literal && next.kind == Kind::Field && !next.follows_space;
            rest = &rest[rest.iter().take_while(is_chained).count()..];
            starts_command = false;
        }
        Ok(())
    }

    /// Takes `$a :=` or `$a, $b :=` off the front.
    fn declaration<'s>(&mut self, tokens: &'s [Token<'t>]) -> &'s [Token<'t>] {
        let is_assignment = |token: &Token<'_>| matches!(token.text, ":=" | "=");
        let is_variable = |token: &Token<'_>| token.kind == Kind::Variable;
        match tokens {
            [only, sign, rest @ ..] if is_variable(only) && is_assignment(sign) => {
                self.declared.push(only.text);
                rest
            }
            [key, comma, value, sign, rest @ ..]
                if is_variable(key)
                    && comma.text == ","
                    && is_variable(value)
                    && is_assignment(sign) =>
            {
                self.declared.extend([key.text, value.text]);
                rest
            }
            _ => tokens,
        }
    }

    fn function(&self, token: &Token<'_>) -> Result<(), TemplateError> {
        let extra = if self.is_vmalert { VMALERT_FUNCTIONS } else { "" };
        if let Some((name, since)) = NEWER_FUNCTIONS.iter().find(|(name, _)| *name == token.text) {
            let why = || format!("there is no function `{name}` before Prometheus 3.{since}");
            return (self.minor_version >= *since)
                .then_some(())
                .ok_or_else(|| (token.span(), why()));
        }
        let known = [FUNCTIONS, extra].into_iter().flat_map(str::split_ascii_whitespace);
        require_known(token, "function", known)
    }

    fn variable(&self, token: &Token<'_>) -> Result<(), TemplateError> {
        // A defined template starts with no variable but `$`.
        let defined = self.blocks.iter().rfind(|block| matches!(block.keyword, "define" | "block"));
        let given = if defined.is_some() { &["$"][..] } else { &VARIABLES };
        let extra = VMALERT_VARIABLES.iter().filter(|_| self.is_vmalert);
        let declared = &self.declared[defined.map_or(0, |block| block.outer_variables)..];
        require_known(
            token,
            "variable",
            given.iter().chain(declared.iter().rev()).chain(extra).copied(),
        )
    }
}

fn require_known<'k>(
    token: &Token<'_>,
    kind: &str,
    known: impl Iterator<Item = &'k str> + Clone,
) -> Result<(), TemplateError> {
    if known.clone().any(|name| name == token.text) {
        return Ok(());
    }
    let hint = nearest(token.text, known).map(|meant| format!("; did you mean `{meant}`?"));
    Err((token.span(), format!("there is no {kind} `{}`{}", token.text, hint.unwrap_or_default())))
}

/// The position of the `)` that closes a parenthesis just before these tokens.
fn closing_parenthesis(tokens: &[Token<'_>]) -> Option<usize> {
    let mut depth = 1;
    tokens.iter().position(|token| {
        depth += i32::from(token.text == "(") - i32::from(token.text == ")");
        depth == 0
    })
}
