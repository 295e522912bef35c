//! The checks. Each has a page in docs/checks/, which `tenantry explain` prints.

use tenantry_findings::{Check, Class};

macro_rules! checks {
    ($($item:ident $name:literal $class:ident,)*) => {
        $(pub(crate) static $item: Check = Check {
            name: $name,
            class: Class::$class,
            page: include_str!(concat!("../../../docs/checks/", $name, ".md")),
        };)*

        pub static CHECKS: &[&Check] = &[$(&$item),*];
    };
}

checks! {
    PHANTOM_SERIES "phantom-series" AlwaysFires,
    CONSTANT "constant" AlwaysFires,
    BOOL_COMPARISON "bool-comparison" AlwaysFires,
    NO_CONDITION "no-condition" AlwaysFires,
    RAW_COUNTER "raw-counter" AlwaysFires,
    RAW_BUCKETS "raw-buckets" AlwaysFires,
    IDLE_EXCEPTION "idle-exception" AlwaysFires,
    IMPOSSIBLE_JOIN "impossible-join" NeverFires,
    IMPOSSIBLE_THRESHOLD "impossible-threshold" NeverFires,
    CONTRADICTION "contradiction" NeverFires,
    LOST_LE "lost-le" NeverFires,
    TIMESTAMP_LOOKBACK "timestamp-lookback" NeverFires,
    VALUE_IN_LABEL "value-in-label" NeverFires,
    VANISHING_METRIC "vanishing-metric" Blind,
    UNMATCHED_FALLBACK "unmatched-fallback" Blind,
    PARTIAL_ABSENT "partial-absent" Blind,
    MISSING_LABEL "missing-label" Template,
    INVALID_YAML "invalid-yaml" Syntax,
    INVALID_FIELD "invalid-field" Syntax,
    INVALID_DURATION "invalid-duration" Syntax,
    INVALID_EXPRESSION "invalid-expression" Syntax,
    INVALID_TEMPLATE "invalid-template" Syntax,
}
