//! The table of `tenantry reach --expect`.
#![no_main]

libfuzzer_sys::fuzz_target!(|text: &str| {
    let _ = tenantry_reach::Expectations::parse("expected.tsv", text);
});
