//! Kubernetes resource quantities, with exact values.

mod form;

use std::cmp::Ordering;
use std::fmt;
use std::str::FromStr;

use num_bigint::{BigInt, Sign};

use crate::decimal::Decimal;
use crate::json::{Kind, Value};

pub use form::QuantityForm;

const NANO_DIGITS: i64 = 9;
const NANOS_PER_UNIT: i128 = 1_000_000_000;
/// Amounts with at most this many digits, counted in nanos, fit an `i128` and so does the sum of two.
const SMALL_DIGITS: i64 = 37;
/// Kubernetes caps a quantity with a binary suffix at the largest 64-bit integer.
const BINARY_CAP_NANOS: i128 = i64::MAX as i128 * NANOS_PER_UNIT;

/// An amount such as `500m` or `2Gi`: a whole number of nanos. Spellings of one amount are equal.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub struct Quantity(Amount);

/// Each amount has one form: `Large` only if it does not fit `Small`.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
enum Amount {
    Small(i128),
    Large(Box<Decimal>),
}

/// The text is not a quantity.
#[derive(Debug, Clone, Copy, PartialEq, Eq, thiserror::Error)]
#[error("not a quantity, such as 500m, 2 or 1.5Gi")]
pub struct InvalidQuantity;

enum Scale {
    PowerOfTen(i64),
    PowerOfTwo(u32),
}

impl Quantity {
    /// No amount at all.
    pub const ZERO: Self = Self(Amount::Small(0));

    /// Arithmetic expands the power of ten, so it refuses amounts with more digits than this.
    pub const MAX_ARITHMETIC_DIGITS: i64 = 4096;

    /// Reads a JSON string, less the white space around it, or a JSON number.
    pub fn from_json(value: Value<'_>) -> Result<Self, InvalidQuantity> {
        match value.as_str() {
            Some(text) => text.trim().parse(),
            None if value.kind() == Kind::Number => value.raw().parse(),
            None => Err(InvalidQuantity),
        }
    }

    /// An amount given in units of 10^-9.
    pub fn from_nanos(nanos: i128) -> Self {
        if nanos.unsigned_abs() < 10_u128.pow(SMALL_DIGITS as u32) {
            return Self(Amount::Small(nanos));
        }
        Self::from_big_nanos(&nanos.into())
    }

    /// The amount in units of 10^-9, if it has at most 37 digits.
    pub fn nanos(&self) -> Option<i128> {
        match self.0 {
            Amount::Small(nanos) => Some(nanos),
            Amount::Large(_) => None,
        }
    }

    /// -1, 0 or 1.
    pub fn signum(&self) -> i8 {
        match &self.0 {
            Amount::Small(nanos) => nanos.signum() as i8,
            Amount::Large(decimal) => decimal.signum(),
        }
    }

    /// The exact sum, or `None` past [`MAX_ARITHMETIC_DIGITS`](Self::MAX_ARITHMETIC_DIGITS).
    pub fn checked_add(&self, other: &Self) -> Option<Self> {
        match (self.nanos(), other.nanos()) {
            (Some(a), Some(b)) => Some(Self::from_nanos(a + b)),
            _ => Some(Self::from_big_nanos(&(self.big_nanos()? + other.big_nanos()?))),
        }
    }

    /// The same amount with the other sign.
    pub fn negated(&self) -> Self {
        Self(match &self.0 {
            Amount::Small(nanos) => Amount::Small(-nanos),
            Amount::Large(decimal) => {
                Amount::Large(Box::new(Decimal { negative: !decimal.negative, ..(**decimal).clone() }))
            }
        })
    }

    /// Whether the amount is whole once rounded away from zero to thousandths, as Kubernetes counts objects.
    pub fn is_whole_in_millis(&self) -> bool {
        match &self.0 {
            Amount::Small(nanos) => nanos.unsigned_abs().div_ceil(1_000_000) % 1000 == 0,
            Amount::Large(decimal) => (**decimal).clone().rounded_up_to(-3).exponent >= 0,
        }
    }

    fn from_decimal(decimal: Decimal) -> Self {
        let decimal = decimal.rounded_up_to(-NANO_DIGITS);
        if decimal.magnitude() + NANO_DIGITS > SMALL_DIGITS {
            return Self(Amount::Large(Box::new(decimal)));
        }
        let significand = decimal.digits.iter().fold(0, |sum, &digit| sum * 10 + i128::from(digit));
        let nanos = significand * 10_i128.pow((decimal.exponent + NANO_DIGITS) as u32);
        Self(Amount::Small(if decimal.negative { -nanos } else { nanos }))
    }

    fn from_big_nanos(nanos: &BigInt) -> Self {
        let (sign, digits) = nanos.to_radix_be(10);
        Self::from_decimal(Decimal::new(sign == Sign::Minus, digits.into_iter(), -NANO_DIGITS))
    }

    fn big_nanos(&self) -> Option<BigInt> {
        let decimal = match &self.0 {
            Amount::Small(nanos) => return Some((*nanos).into()),
            Amount::Large(decimal) if decimal.magnitude() > Self::MAX_ARITHMETIC_DIGITS => return None,
            Amount::Large(decimal) => decimal,
        };
        let sign = if decimal.negative { Sign::Minus } else { Sign::Plus };
        let power = BigInt::from(10).pow(u32::try_from(decimal.exponent + NANO_DIGITS).ok()?);
        Some(BigInt::from_radix_be(sign, &decimal.digits, 10)? * power)
    }

    fn decimal(&self) -> Decimal {
        match &self.0 {
            Amount::Small(nanos) => {
                Decimal::from_parts(*nanos < 0, &nanos.unsigned_abs().to_string(), "", -NANO_DIGITS)
            }
            Amount::Large(decimal) => (**decimal).clone(),
        }
    }
}

impl FromStr for Quantity {
    type Err = InvalidQuantity;

    fn from_str(text: &str) -> Result<Self, InvalidQuantity> {
        let negative = text.starts_with('-');
        let (whole, fraction, scale) = split(text)?;
        if whole.is_empty() && fraction.is_empty() {
            // apimachinery reads missing digits as zero only on its 64-bit fast path.
            let refused =
                text.is_empty() || matches!(scale, Scale::PowerOfTwo(50..) | Scale::PowerOfTen(..-9));
            return if refused { Err(InvalidQuantity) } else { Ok(Self::ZERO) };
        }
        let cap = |nanos: i128| Self(Amount::Small(nanos.min(BINARY_CAP_NANOS)));
        let short = whole.parse::<u32>().ok().filter(|_| fraction.is_empty()).map(i128::from);
        let size = match (scale, short) {
            (Scale::PowerOfTen(power @ -9..=18), Some(units)) => {
                Self::from_nanos(units * 10_i128.pow((power + NANO_DIGITS) as u32))
            }
            (Scale::PowerOfTwo(power), Some(units)) => cap((units << power) * NANOS_PER_UNIT),
            (Scale::PowerOfTen(power), _) => {
                Self::from_decimal(Decimal::from_parts(false, whole, fraction, power))
            }
            (Scale::PowerOfTwo(power), None) => {
                let exact =
                    Self::from_decimal(Decimal::from_parts(false, whole, fraction, 0).times(1 << power));
                cap(exact.nanos().unwrap_or(i128::MAX))
            }
        };
        Ok(if negative { size.negated() } else { size })
    }
}

/// The digits before and after the point, and what the suffix multiplies them by.
fn split(text: &str) -> Result<(&str, &str, Scale), InvalidQuantity> {
    let (whole, rest) = split_digits(text.strip_prefix(['-', '+']).unwrap_or(text));
    let (fraction, suffix) = rest.strip_prefix('.').map_or(("", rest), split_digits);
    Ok((whole, fraction, parse_suffix(suffix)?))
}

fn split_digits(text: &str) -> (&str, &str) {
    text.split_at(text.bytes().take_while(u8::is_ascii_digit).count())
}

fn parse_suffix(suffix: &str) -> Result<Scale, InvalidQuantity> {
    Ok(match suffix {
        "n" => Scale::PowerOfTen(-9),
        "u" => Scale::PowerOfTen(-6),
        "m" => Scale::PowerOfTen(-3),
        "" => Scale::PowerOfTen(0),
        "k" => Scale::PowerOfTen(3),
        "M" => Scale::PowerOfTen(6),
        "G" => Scale::PowerOfTen(9),
        "T" => Scale::PowerOfTen(12),
        "P" => Scale::PowerOfTen(15),
        "E" => Scale::PowerOfTen(18),
        "Ki" => Scale::PowerOfTwo(10),
        "Mi" => Scale::PowerOfTwo(20),
        "Gi" => Scale::PowerOfTwo(30),
        "Ti" => Scale::PowerOfTwo(40),
        "Pi" => Scale::PowerOfTwo(50),
        "Ei" => Scale::PowerOfTwo(60),
        _ => {
            let exponent = suffix.strip_prefix(['e', 'E']).and_then(|digits| digits.parse::<i64>().ok());
            // apimachinery wraps the exponent to 32 bits.
            Scale::PowerOfTen(i64::from(exponent.ok_or(InvalidQuantity)? as i32))
        }
    })
}

impl From<i64> for Quantity {
    fn from(units: i64) -> Self {
        Self(Amount::Small(i128::from(units) * NANOS_PER_UNIT))
    }
}

impl Ord for Quantity {
    fn cmp(&self, other: &Self) -> Ordering {
        match (self.nanos(), other.nanos()) {
            (Some(a), Some(b)) => a.cmp(&b),
            _ => self.decimal().compare(&other.decimal()),
        }
    }
}

impl PartialOrd for Quantity {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

/// A plain decimal, or digits and an exponent if the amount is huge. One text per amount.
impl fmt::Display for Quantity {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Some(nanos) = self.nanos() else { return self.decimal().fmt(formatter) };
        let sign = if nanos < 0 { "-" } else { "" };
        let (whole, fraction) = (nanos.abs() / NANOS_PER_UNIT, nanos.abs() % NANOS_PER_UNIT);
        let fraction = format!(".{fraction:09}");
        write!(formatter, "{sign}{whole}{}", fraction.trim_end_matches('0').trim_end_matches('.'))
    }
}
