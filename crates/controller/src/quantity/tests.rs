use proptest::prelude::*;

use super::*;

fn quantity(text: &str) -> Quantity {
    text.parse().expect(text)
}

#[test]
fn prints_the_canonical_form() {
    for (text, canonical) in [
        ("0.5", "500m"),
        ("1000m", "1"),
        ("1.5Gi", "1536Mi"),
        ("1024Mi", "1Gi"),
        ("0.5Ki", "512"),
        ("1.0001Ki", "1024102400u"),
        ("1Ei", "1Ei"),
        ("9Ei", "9223372036854775807"),
        ("1500000", "1500k"),
        ("12e6", "12e6"),
        ("1.2E7", "12e6"),
        ("1e0", "1"),
        ("1E", "1E"),
        ("0.1n", "1n"),
        ("1e-2000000000", "1e-9"),
        ("0e2000000000", "0"),
        ("-.5", "-500m"),
        ("+5.", "5"),
        ("0Gi", "0"),
    ] {
        assert_eq!(quantity(text).to_string(), canonical, "{text}");
    }
}

#[test]
fn refuses_what_is_not_a_quantity() {
    for text in ["", ".", "Gi", "1 Gi", "1GB", "1K", "1.2.3", "--1", "1e", "1e1.5", "NaN", "１"] {
        assert_eq!(text.parse::<Quantity>(), Err(QuantityError::Malformed), "{text}");
    }
    for text in ["1000E", "1e21", "1e2000000000", &"1".repeat(200)] {
        assert_eq!(text.parse::<Quantity>(), Err(QuantityError::TooLarge), "{text}");
    }
}

#[test]
fn mixed_units_add_exactly() {
    let sum = |a, b| quantity(a).checked_add(quantity(b)).map(|sum| sum.to_string());
    assert_eq!(sum("1Gi", "1G").unwrap(), "2073741824");
    assert_eq!(sum("0", "512Mi").unwrap(), "512Mi");
    assert_eq!(sum("100m", "0.2").unwrap(), "300m");
    assert_eq!(sum("999E", "1E"), Err(QuantityError::TooLarge));
    assert_eq!(Quantity::bytes(5 << 30).to_string(), "5Gi");
}

fn any_quantity() -> impl Strategy<Value = Quantity> {
    let notation = prop::sample::select(&[Notation::Decimal, Notation::Binary, Notation::Exponent]);
    // Round amounts, because those are the ones that take a suffix.
    let unit = prop::sample::select(&[1, 1000, NANOS, NANOS << 10, NANOS << 40, NANOS * NANOS]);
    (any::<i32>(), 0..31u32, unit, notation).prop_map(|(number, narrow, unit, notation)| Quantity {
        nanos: i128::from(number >> narrow) * unit / 8 * 8 % (LIMIT / 4),
        notation,
    })
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 4096, ..tenantry_testbed::seeded() })]

    #[test]
    fn printing_loses_nothing(original in any_quantity()) {
        let printed = original.to_string();
        prop_assert!(!printed.contains('.'));
        prop_assert_eq!(quantity(&printed).nanos, original.nanos);
    }

    #[test]
    fn parsing_agrees_with_integer_arithmetic(
        whole in 0..8i128,
        fraction in 0..1_000_000i128,
        power in 0..7usize,
    ) {
        let millionths = whole * 1_000_000 + fraction;
        let binary = quantity(&format!("{whole}.{fraction:06}{}", BINARY_SUFFIXES[power]));
        prop_assert_eq!(binary.nanos, (millionths * 1000) << (10 * power));
        let decimal = quantity(&format!("{whole}.{fraction:06}{}", DECIMAL_SUFFIXES[power]));
        let scaled = millionths * 1000i128.pow(power.try_into().unwrap());
        prop_assert_eq!(decimal.nanos, (scaled + 999_999) / 1_000_000);
    }

    #[test]
    fn sums_are_exact_in_any_order(a in any_quantity(), b in any_quantity(), c in any_quantity()) {
        let left = a.checked_add(b)?.checked_add(c)?;
        prop_assert_eq!(left.nanos, a.nanos + b.nanos + c.nanos);
        prop_assert_eq!(left, c.checked_add(a)?.checked_add(b)?);
    }

    #[test]
    fn no_text_panics_and_what_parses_prints(text in "[-+]?[0-9.]{0,45}([eE][-+]?[0-9]{0,11}|[numkKMGTPE]i?|\\PC{0,2})") {
        if let Ok(parsed) = text.parse::<Quantity>() {
            prop_assert_eq!(quantity(&parsed.to_string()), parsed);
        }
    }
}
