//! A quantity that parses prints as text that parses to the same amount.
#![no_main]

use tenantry_controller::Quantity;

libfuzzer_sys::fuzz_target!(|text: &str| {
    let Ok(quantity) = text.parse::<Quantity>() else { return };
    for value in [Ok(quantity), quantity.checked_add(quantity)].into_iter().flatten() {
        assert_eq!(value.to_string().parse(), Ok(value));
    }
});
