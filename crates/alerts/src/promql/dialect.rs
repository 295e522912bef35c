//! Recognises text that is written for something other than the parser at hand.

use tenantry_manifests::nearest;

use super::tokens::{Class, Token};
use super::{ParseError, SyntaxError};

const METRICSQL_WORDS: &[&str] =
    &["default", "if", "ifnot", "keep_metric_names", "limit", "prefix"];

/// Behind a feature flag, and with arguments or in places that the parser does not take.
const EXPERIMENTAL_FUNCTIONS: &[&str] = &["info", "step", "range", "min_of", "max_of"];

const METRICSQL_FAMILIES: &[&str] = &[
    "aggr_",
    "bitmap_",
    "bottomk_",
    "buckets_",
    "count_eq_",
    "count_gt_",
    "count_le_",
    "count_ne_",
    "label_",
    "labels_",
    "outlier",
    "rand",
    "range_",
    "rollup",
    "running_",
    "share",
    "sort_by_",
    "sum_eq_",
    "sum_gt_",
    "sum_le_",
    "topk_",
    "zscore",
];

const METRICSQL_FUNCTIONS: &str = "alias any ascent_over_time changes_prometheus \
    count_values_over_time decreases_over_time default_rollup delta_prometheus deriv_fast \
    descent_over_time distinct distinct_over_time drop_common_labels drop_empty_series \
    duration_over_time geomean geomean_over_time histogram histogram_over_time histogram_share \
    hoeffding_bound_lower hoeffding_bound_upper ideriv increase_prometheus increase_pure \
    increases_over_time integrate interpolate keep_last_value keep_next_value lag lifetime \
    limit_offset mad median median_over_time mode mode_over_time now prometheus_buckets quantiles \
    quantiles_over_time rate_over_sum rate_prometheus remove_resets ru scrape_interval \
    smooth_exponential stale_samples_over_time sum2 sum2_over_time tfirst_over_time \
    timestamp_with_name timezone_offset tlast_change_over_time tlast_over_time tmax_over_time \
    tmin_over_time ttf union with";

const FUNCTIONS: &str = "abs absent absent_over_time avg avg_over_time bottomk ceil changes clamp \
    clamp_max clamp_min count count_over_time count_values day_of_month day_of_week delta deriv \
    floor histogram_quantile hour idelta increase irate label_join label_replace last_over_time \
    max max_over_time min min_over_time predict_linear present_over_time quantile \
    quantile_over_time rate resets round scalar sort_by_label sort_by_label_desc sort_desc stddev \
    stddev_over_time sum sum_over_time time timestamp topk vector";

pub(super) fn nearest_function(name: &str) -> Option<&'static str> {
    nearest(name, FUNCTIONS.split_whitespace())
}

/// Whether text holds a variable that some tool is yet to replace.
pub(crate) fn has_placeholder(text: &str) -> bool {
    let is_variable =
        |rest: &str| rest.starts_with(|c: char| c.is_alphabetic() || "_{(".contains(c));
    text.bytes().enumerate().any(|(index, byte)| match byte {
        b'$' => is_variable(&text[index + 1..]),
        b'{' | b'<' | b'%' => {
            ["{{", "{%", "<%", "%(", "%{"].iter().any(|opener| text[index..].starts_with(opener))
        }
        _ => false,
    })
}

/// Why the text is not ours to judge, if it is not.
pub(super) fn foreign(tokens: &[Token<'_>], parses: bool) -> Option<ParseError> {
    // The parser takes this one thing that Prometheus does not.
    let alternative = tokens.windows(2).find(|pair| {
        pair[0].class == Class::Text && pair[1].within == Some('{') && pair[1].is_any(&["or"])
    });
    if parses {
        return alternative.map(|pair| metricsql(&pair[1]));
    }
    let not_checked = |why: &str| Some(ParseError::NotChecked(why.to_owned()));
    let places = || (0..tokens.len()).map(|index| Place { tokens, index });
    let is_action = |token: &Token<'_>| token.class == Class::Text && token.text.contains("{{");
    if tokens.iter().any(is_action) {
        return not_checked("its expression holds a template that is yet to be rendered");
    }
    if let Some(variable) = places().find_map(|place| place.dashboard_variable()) {
        return Some(ParseError::Broken(variable));
    }
    if places().any(|place| place.is_placeholder()) {
        return not_checked("its expression holds a variable that is yet to be replaced");
    }
    if places().any(|place| place.is_logql()) {
        return not_checked("its expression is a log query, not PromQL");
    }
    if let Some(place) = places().find(Place::is_metricsql) {
        return Some(metricsql(place.token()));
    }
    let lacked = places().find(Place::is_beyond_parser)?;
    not_checked(&format!("the parser lacks the PromQL at `{}`", lacked.token().text))
}

fn metricsql(token: &Token<'_>) -> ParseError {
    let why = format!("`{}` is MetricsQL", token.text);
    ParseError::MetricsQl(SyntaxError { at: token.span(), why, instead: None })
}

/// A token with its neighbours.
struct Place<'a> {
    tokens: &'a [Token<'a>],
    index: usize,
}

impl<'a> Place<'a> {
    fn token(&self) -> &'a Token<'a> {
        &self.tokens[self.index]
    }

    fn before(&self) -> Option<&Token<'_>> {
        self.tokens.get(self.index.checked_sub(1)?)
    }

    fn precedes(&self, texts: &[&str]) -> bool {
        self.tokens.get(self.index + 1).is_some_and(|next| next.is_any(texts))
    }

    fn follows_operand(&self) -> bool {
        self.before().is_some_and(|before| {
            !before.is_operator()
                && (before.class != Class::Sign || before.is_any(&[")", "]", "}"]))
        })
    }

    /// One of Grafana's own, or one that stands for a range.
    fn dashboard_variable(&self) -> Option<SyntaxError> {
        let (sign, name) = (self.token(), self.tokens.get(self.index + 1)?);
        let is_range =
            sign.within == Some('[') && matches!(name.text, "interval" | "range" | "resolution");
        (sign.text == "$" && (name.text.starts_with("__") || is_range)).then(|| SyntaxError {
            at: sign.start..name.span().end,
            why: format!(
                "`${}` is a dashboard's variable, and nothing replaces it in a rule",
                name.text
            ),
            instead: None,
        })
    }

    fn is_placeholder(&self) -> bool {
        let token = self.token();
        let next = self.tokens.get(self.index + 1).filter(|next| next.start == token.span().end);
        let touches = |texts| next.is_some_and(|next| next.is_any(texts));
        let is_marker = token.text.len() > 4
            && token.text.starts_with("__")
            && token.text.ends_with("__")
            && token.text != "__name__";
        is_marker
            || match token.text {
                "$" => true,
                "{" => touches(&["{", "%"]),
                "[" => touches(&["["]),
                "<" => touches(&["%", "<"]),
                "%" => touches(&["{", "s", "d"]) || (touches(&["("]) && !self.follows_operand()),
                _ => false,
            }
    }

    fn is_logql(&self) -> bool {
        let token = self.token();
        let after_stream = self.before().is_some_and(|before| before.text == "}");
        let next_is_text =
            self.tokens.get(self.index + 1).is_some_and(|next| next.class == Class::Text);
        (after_stream && (token.text == "|" || (token.is_any(&["!=", "!~"]) && next_is_text)))
            || (token.text == "|" && self.precedes(&["stats", "=", "~", "json", "logfmt"]))
            || (token.is_any(&["bytes_rate", "bytes_over_time"]) && self.precedes(&["("]))
    }

    fn is_metricsql(&self) -> bool {
        const SUFFIXES: &[&str] =
            &["i", "K", "Ki", "KB", "KiB", "Mi", "MB", "MiB", "G", "Gi", "GB", "GiB", "Ti", "TiB"];
        let token = self.token();
        match token.class {
            Class::Number => {
                SUFFIXES.contains(&token.text.trim_start_matches(|c: char| !c.is_alphabetic()))
            }
            Class::Word if token.is_any(METRICSQL_WORDS) => {
                self.follows_operand() && token.within != Some('{')
            }
            Class::Word if self.precedes(&["(", "by", "without"]) => {
                let name = token.text.to_ascii_lowercase();
                METRICSQL_FUNCTIONS.split_whitespace().any(|known| known == name)
                    || (METRICSQL_FAMILIES.iter().any(|family| name.starts_with(family))
                        && nearest_function(&name).is_none())
            }
            _ => false,
        }
    }

    /// Valid for some Prometheus, or for Thanos.
    fn is_beyond_parser(&self) -> bool {
        let token = self.token();
        let is_offset = self.before().is_some_and(|before| before.is_any(&["offset"]));
        match token.class {
            Class::Number => {
                let is_zero = super::duration::seconds(token.text) == Some(0.0);
                token.text.contains('_')
                    || (is_zero && token.text != "0" && token.within != Some('['))
                    // The parser takes `0e3` for octal.
                    || (token.text.starts_with("0e") && token.text.parse::<f64>().is_ok())
            }
            // Go's strings may hold any bytes.
            Class::Text => {
                (token.text.starts_with('`') && token.text.contains('\\'))
                    || token.text.contains("\\x")
            }
            Class::Word => {
                token.is_any(&["anchored", "smoothed"])
                    || (token.is_any(&["xrate", "xincrease", "xdelta"]) && self.precedes(&["("]))
                    || (token.is_any(EXPERIMENTAL_FUNCTIONS) && self.precedes(&["("]))
                    || (is_offset && self.precedes(&["("]))
            }
            Class::Sign if token.within == Some('[') => {
                token.text == "(" || token.is_any(&["+", "-", "*", "/", "%", "^"])
            }
            Class::Sign => {
                (token.text == "(" && is_offset)
                    || (token.is_any(&["<", ">"]) && self.precedes(&["/"]))
                    || (is_offset
                        && token.is_any(&["+", "-"])
                        && self.precedes(&["(", "min", "max"]))
            }
            Class::UnclosedText => false,
        }
    }
}
