//! The table of `tenantry reach --expect`.
#![no_main]

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let _ = tenantry_reach::Expectations::parse("expected.tsv", bytes);
});
