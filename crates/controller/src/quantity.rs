//! Kubernetes resource quantities in exact arithmetic.

use std::borrow::Cow;
use std::cmp::Ordering;
use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Serialize};
use serde_json::Value;

const NANOS: i128 = 1_000_000_000;
/// 1000E. Kubernetes has no suffix for it, and prints it as `1`.
const LIMIT: i128 = 10i128.pow(21) * NANOS;
/// Kubernetes caps a quantity with a binary suffix here.
const BINARY_CAP: i128 = i64::MAX as i128 * NANOS;
const MAX_TEXT_BYTES: usize = 128;

/// Powers of 1000, from -3.
const DECIMAL_SUFFIXES: [&str; 10] = ["n", "u", "m", "", "k", "M", "G", "T", "P", "E"];
/// Powers of 1024, from 0.
const BINARY_SUFFIXES: [&str; 7] = ["", "Ki", "Mi", "Gi", "Ti", "Pi", "Ei"];

/// An amount in billionths, the finest that Kubernetes keeps, and the notation that it prints in.
/// Comparison is by amount: `1Ki` equals `1024`.
#[derive(Clone, Copy, Debug, Default)]
pub struct Quantity {
    nanos: i128,
    notation: Notation,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
enum Notation {
    /// `1500M`
    #[default]
    Decimal,
    /// `5Gi`
    Binary,
    /// `15e8`
    Exponent,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum QuantityError {
    #[error("not a quantity such as 500m, 2 or 5Gi")]
    Malformed,
    #[error("too large: a quantity must be below 1000E, in at most {MAX_TEXT_BYTES} characters")]
    TooLarge,
}

impl Quantity {
    /// A number of bytes, printed in binary units.
    pub fn bytes(bytes: u64) -> Self {
        Self { nanos: i128::from(bytes) * NANOS, notation: Notation::Binary }
    }

    /// A number of things, printed in decimal units.
    pub fn count(count: u64) -> Self {
        Self { nanos: i128::from(count) * NANOS, notation: Notation::Decimal }
    }

    /// The exact amount, in billionths.
    pub fn nanos(self) -> i128 {
        self.nanos
    }

    /// The amount, if it is whole and not negative.
    pub fn to_u64(self) -> Option<u64> {
        (self.nanos % NANOS == 0).then(|| u64::try_from(self.nanos / NANOS).ok())?
    }

    pub fn is_negative(self) -> bool {
        self.nanos < 0
    }

    /// The sum, in the notation of the first term that is not zero, as Kubernetes adds.
    pub fn checked_add(self, other: Self) -> Result<Self, QuantityError> {
        let notation = if self.nanos == 0 { other.notation } else { self.notation };
        Self::new(self.nanos + other.nanos, notation)
    }

    fn new(nanos: i128, notation: Notation) -> Result<Self, QuantityError> {
        (nanos.abs() < LIMIT).then_some(Self { nanos, notation }).ok_or(QuantityError::TooLarge)
    }
}

impl FromStr for Quantity {
    type Err = QuantityError;

    fn from_str(text: &str) -> Result<Self, QuantityError> {
        if text.len() > MAX_TEXT_BYTES {
            return Err(QuantityError::TooLarge);
        }
        let unsigned = text.strip_prefix(['+', '-']).unwrap_or(text);
        let end = unsigned.find(|c: char| !c.is_ascii_digit() && c != '.');
        let (number, suffix) = unsigned.split_at(end.unwrap_or(unsigned.len()));
        let (whole, fraction) = number.split_once('.').unwrap_or((number, ""));
        if fraction.contains('.') || whole.len() + fraction.len() == 0 {
            return Err(QuantityError::Malformed);
        }
        let (notation, power_of_ten, power_of_1024) = parse_suffix(suffix)?;

        let mut digits: Vec<u8> = whole.bytes().chain(fraction.bytes()).map(|b| b - b'0').collect();
        (0..power_of_1024).for_each(|_| multiply_by_1024(&mut digits));
        let fraction_length = i64::try_from(fraction.len()).map_err(|_| QuantityError::TooLarge)?;
        let magnitude = shift_rounding_up(&digits, power_of_ten + 9 - fraction_length);
        let magnitude = match notation {
            Notation::Binary => magnitude.map_or(BINARY_CAP, |nanos| nanos.min(BINARY_CAP)),
            _ => magnitude.ok_or(QuantityError::TooLarge)?,
        };
        Self::new(if text.starts_with('-') { -magnitude } else { magnitude }, notation)
    }
}

/// The notation, and the powers of 10 and of 1024 that the suffix multiplies by.
fn parse_suffix(suffix: &str) -> Result<(Notation, i64, usize), QuantityError> {
    if let Some((_, power)) = DECIMAL_SUFFIXES.iter().zip(-3..).find(|&(&known, _)| known == suffix)
    {
        return Ok((Notation::Decimal, 3 * power, 0));
    }
    if let Some(power) = BINARY_SUFFIXES.iter().position(|&known| known == suffix) {
        return Ok((Notation::Binary, 0, power));
    }
    let exponent = suffix.strip_prefix(['e', 'E']).and_then(|digits| digits.parse::<i32>().ok());
    Ok((Notation::Exponent, exponent.ok_or(QuantityError::Malformed)?.into(), 0))
}

/// On decimal digits, because a long fraction times 2^60 fits no machine integer.
fn multiply_by_1024(digits: &mut Vec<u8>) {
    digits.splice(0..0, [0; 4]);
    let mut carry = 0;
    for digit in digits.iter_mut().rev() {
        let product = u32::from(*digit) * 1024 + carry;
        *digit = (product % 10) as u8;
        carry = product / 10;
    }
}

/// The digits times 10^shift. Kubernetes rounds up, so that asking for a little gets some.
fn shift_rounding_up(digits: &[u8], shift: i64) -> Option<i128> {
    let dropped = usize::try_from(-shift).unwrap_or(0).min(digits.len());
    let (kept, lost) = digits.split_at(digits.len() - dropped);
    let append = |value: i128, &digit: &u8| value.checked_mul(10)?.checked_add(digit.into());
    let value = kept.iter().try_fold(0, append)?;
    match u32::try_from(shift) {
        Ok(shift) if value != 0 => value.checked_mul(10i128.checked_pow(shift)?),
        _ => value.checked_add(lost.iter().any(|&digit| digit != 0).into()),
    }
}

/// Kubernetes' canonical form: no fraction, and the largest suffix that loses nothing.
impl fmt::Display for Quantity {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { nanos, notation } = *self;
        if nanos == 0 {
            return formatter.pad("0");
        }
        let is_binary = notation == Notation::Binary
            && nanos % NANOS == 0
            && (1024 * NANOS..=BINARY_CAP).contains(&nanos.abs());
        let (mut number, base) = if is_binary { (nanos / NANOS, 1024) } else { (nanos, 1000) };
        let mut power = 0;
        while number % base == 0 {
            number /= base;
            power += 1;
        }
        formatter.pad(&match notation {
            _ if is_binary => format!("{number}{}", BINARY_SUFFIXES[power]),
            Notation::Exponent if power != 3 => format!("{number}e{}", 3 * power.cast_signed() - 9),
            _ => format!("{number}{}", DECIMAL_SUFFIXES[power]),
        })
    }
}

impl PartialEq for Quantity {
    fn eq(&self, other: &Self) -> bool {
        self.nanos == other.nanos
    }
}

impl Eq for Quantity {}

impl PartialOrd for Quantity {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl Ord for Quantity {
    fn cmp(&self, other: &Self) -> Ordering {
        self.nanos.cmp(&other.nanos)
    }
}

impl Serialize for Quantity {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}

impl<'de> Deserialize<'de> for Quantity {
    fn deserialize<D: serde::Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        match Value::deserialize(deserializer)? {
            Value::String(text) => text.trim().parse(),
            Value::Number(number) => number.to_string().parse(),
            _ => Err(QuantityError::Malformed),
        }
        .map_err(serde::de::Error::custom)
    }
}

impl schemars::JsonSchema for Quantity {
    fn schema_name() -> Cow<'static, str> {
        "Quantity".into()
    }

    fn json_schema(_: &mut schemars::SchemaGenerator) -> schemars::Schema {
        let number = r"(\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))";
        schemars::json_schema!({
            "x-kubernetes-int-or-string": true,
            "pattern": format!("^{number}(([KMGTPE]i)|[numkMGTPE]|([eE]{number}))?$"),
        })
    }
}

#[cfg(test)]
mod tests;
