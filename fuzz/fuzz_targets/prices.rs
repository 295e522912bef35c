//! The file of `tenantry usage --prices`.
#![no_main]

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let file = tempfile::NamedTempFile::new().expect("a scratch file");
    std::fs::write(&file, bytes).expect("room for the input");
    let _ = tenantry_billing::Prices::read(file.path());
});
