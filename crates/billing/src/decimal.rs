//! Exact decimals that print without an exponent, and the one division that rounds.

use std::fmt;

use bigdecimal::num_bigint::BigInt;
use bigdecimal::{BigDecimal, RoundingMode, Signed};
use strum::{Display, EnumString};

const MAX_DIGITS: usize = 18;

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Decimal(pub BigDecimal);

#[derive(Clone, Copy, Debug, PartialEq, Eq, Display, EnumString)]
#[strum(serialize_all = "kebab-case")]
pub(crate) enum Rounding {
    HalfUp,
    HalfEven,
    Up,
    Down,
}

impl Decimal {
    /// `12`, `0.004`, `.5` or `4e-3`, with up to 18 digits on either side of the point.
    pub(crate) fn parse(text: &str) -> Option<Self> {
        let (number, exponent) = text.split_once(['e', 'E']).unwrap_or((text, "0"));
        let (whole, fraction) = number.split_once('.').unwrap_or((number, ""));
        let is_digits =
            |part: &str| part.len() <= MAX_DIGITS && part.bytes().all(|byte| byte.is_ascii_digit());
        let is_small = usize::from(exponent.parse::<i8>().ok()?.unsigned_abs()) <= MAX_DIGITS;
        (is_digits(whole) && is_digits(fraction) && is_small).then(|| text.parse().ok())?.map(Self)
    }

    /// `BigDecimal`'s own division would work out 100 digits first, for every row.
    pub(crate) fn quotient(
        dividend: &BigDecimal,
        divisor: u64,
        places: u32,
        rounding: Rounding,
    ) -> Self {
        let scale = dividend.fractional_digit_count().max(i64::from(places) + 1);
        let (digits, _) = dividend.with_scale(scale).into_bigint_and_scale();
        // A last digit of 1 stands for any remainder, so that a near tie is not rounded as a tie.
        let digits: BigInt = &digits / divisor * 10u8 + (&digits % divisor).signum();
        let mode = match rounding {
            Rounding::HalfUp => RoundingMode::HalfUp,
            Rounding::HalfEven => RoundingMode::HalfEven,
            Rounding::Up => RoundingMode::Up,
            Rounding::Down => RoundingMode::Down,
        };
        Self(BigDecimal::new(digits, scale + 1).with_scale_round(places.into(), mode))
    }

    /// For people: `420,870.00`.
    pub(crate) fn grouped(&self) -> String {
        let mut text = self.to_string();
        let (first, point) =
            (usize::from(self.0.is_negative()), text.find('.').unwrap_or(text.len()));
        (first + 1..point).rev().skip(2).step_by(3).for_each(|at| text.insert(at, ','));
        text
    }

    /// The sum, with as many decimals as the longer of the two.
    pub(crate) fn plus(&self, other: &BigDecimal) -> Self {
        let scale = self.0.fractional_digit_count().max(other.fractional_digit_count());
        Self((&self.0 + other).with_scale(scale))
    }
}

impl fmt::Display for Decimal {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.write_plain_string(formatter)
    }
}

/// As a string: readers of JSON turn a number into a float.
impl serde::Serialize for Decimal {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_mode_rounds_as_its_name_says() {
        for (thousandths, expected) in [
            (125u32, ["0.13", "0.12", "0.13", "0.12"]),
            (135, ["0.14", "0.14", "0.14", "0.13"]),
            (121, ["0.12", "0.12", "0.13", "0.12"]),
            (9_999, ["10.00", "10.00", "10.00", "9.99"]),
            (120, ["0.12"; 4]),
            (1, ["0.00", "0.00", "0.01", "0.00"]),
            (0, ["0.00"; 4]),
        ] {
            let round =
                |mode| Decimal::quotient(&(3 * thousandths).into(), 3000, 2, mode).to_string();
            assert_eq!(
                [Rounding::HalfUp, Rounding::HalfEven, Rounding::Up, Rounding::Down].map(round),
                expected
            );
        }
    }

    #[test]
    fn thousands_are_grouped() {
        for grouped in ["0.00002", "999", "1,000", "-100.5", "-420,870.00", "1,234,567.1234"] {
            assert_eq!(Decimal(grouped.replace(',', "").parse().unwrap()).grouped(), grouped);
        }
    }

    #[test]
    fn only_plain_numbers_are_read() {
        for (text, number) in
            [("0.10", "0.10"), (".5", "0.5"), ("7.", "7"), ("2.5E-5", "0.000025"), ("1e+3", "1000")]
        {
            assert_eq!(Decimal::parse(text).unwrap().to_string(), number);
        }
        for text in ["", ".", "-1", "0,5", "1_000", "0x10", ".nan", "1e99", "1.2.3", "€1", "1e"] {
            assert_eq!(Decimal::parse(text), None, "{text}");
        }
    }
}
