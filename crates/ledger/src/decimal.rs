//! Exact decimals of any size that are not negative, and the one division that rounds.

use std::cmp::Ordering;
use std::fmt;

use num_bigint::BigUint;

const MOST_DIGITS: usize = 18;

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Decimal {
    pub digits: BigUint,
    pub places: u32,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Rounding {
    HalfUp,
    HalfEven,
    Up,
    Down,
}

impl Rounding {
    pub(crate) const ALL: [Self; 4] = [Self::HalfUp, Self::HalfEven, Self::Up, Self::Down];

    pub(crate) fn name(self) -> &'static str {
        match self {
            Self::HalfUp => "half-up",
            Self::HalfEven => "half-even",
            Self::Up => "up",
            Self::Down => "down",
        }
    }
}

pub(crate) fn ten_to(power: u32) -> BigUint {
    10u128.checked_pow(power).map_or_else(|| BigUint::from(10u8).pow(power), BigUint::from)
}

impl Decimal {
    /// `12`, `0.004`, `.5` or `4e-3`, with up to 18 digits on either side of the point.
    pub(crate) fn parse(text: &str) -> Option<Self> {
        let (number, exponent) = text.split_once(['e', 'E']).unwrap_or((text, "0"));
        let (whole, fraction) = number.split_once('.').unwrap_or((number, ""));
        let digits = [whole, fraction].concat();
        if whole.len().max(fraction.len()) > MOST_DIGITS
            || !digits.bytes().all(|it| it.is_ascii_digit())
        {
            return None;
        }
        let exponent = exponent
            .parse::<i8>()
            .ok()
            .filter(|it| usize::from(it.unsigned_abs()) <= MOST_DIGITS)?;
        let places = i32::try_from(fraction.len()).ok()? - i32::from(exponent);
        let digits = digits.parse::<BigUint>().ok()? * ten_to(places.min(0).unsigned_abs());
        Some(Self { digits, places: places.max(0).unsigned_abs() })
    }

    pub(crate) fn quotient(
        dividend: &BigUint,
        divisor: &BigUint,
        places: u32,
        rounding: Rounding,
    ) -> Self {
        let scaled = dividend * ten_to(places);
        let digits = &scaled / divisor;
        let rest = scaled - &digits * divisor;
        let is_raised = match (rounding, (&rest * 2u8).cmp(divisor)) {
            (Rounding::Up, _) => rest != BigUint::ZERO,
            (Rounding::Down, _) | (_, Ordering::Less) => false,
            (Rounding::HalfEven, Ordering::Equal) => digits.bit(0),
            _ => true,
        };
        Self { digits: digits + u8::from(is_raised), places }
    }

    /// The same number, without zeros at the end of its fraction.
    pub(crate) fn trimmed(mut self) -> Self {
        while self.places > 0 && &self.digits % 10u8 == BigUint::ZERO {
            (self.digits, self.places) = (self.digits / 10u8, self.places - 1);
        }
        self
    }
}

impl fmt::Display for Decimal {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let places = self.places as usize;
        let digits = format!("{:01$}", self.digits, places + 1);
        match digits.split_at(digits.len() - places) {
            (whole, "") => formatter.write_str(whole),
            (whole, fraction) => write!(formatter, "{whole}.{fraction}"),
        }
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
            (0, ["0.00"; 4]),
        ] {
            let round =
                |mode| Decimal::quotient(&thousandths.into(), &ten_to(3), 2, mode).to_string();
            assert_eq!(Rounding::ALL.map(round), expected);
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
