//! How apimachinery holds a quantity, which shows through CEL's `isInteger` and `asApproximateFloat`.

use super::{BINARY_CAP_NANOS, InvalidQuantity, NANO_DIGITS, Quantity, Scale, split};

/// The most digits that apimachinery reads into 64 bits, with a decimal and with a binary suffix.
const COMPACT_DECIMAL_DIGITS: usize = 18;
const COMPACT_BINARY_DIGITS: usize = 14;

/// A count of units of `10^exponent`. It follows the spelling: `1000m` and `1` differ in form.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct QuantityForm {
    /// `None` once apimachinery has moved to a decimal of any size, from which it never returns.
    units: Option<i64>,
    exponent: i64,
}

impl QuantityForm {
    /// Reads a quantity together with its form.
    pub fn parse(text: &str) -> Result<(Quantity, Self), InvalidQuantity> {
        let amount: Quantity = text.parse()?;
        let (whole, fraction, scale) = split(text)?;
        let whole = whole.trim_start_matches('0');
        let digits = whole.len().max(1) + fraction.len();
        let (fits, factor, exponent) = match scale {
            Scale::PowerOfTen(power) => (digits <= COMPACT_DECIMAL_DIGITS, 1, power - fraction.len() as i64),
            Scale::PowerOfTwo(power) => {
                let fits = fraction.is_empty() && digits + power as usize * 3 / 10 <= COMPACT_BINARY_DIGITS;
                (fits, 1_i64 << power, 0)
            }
        };
        if fits && exponent >= -NANO_DIGITS {
            let units = whole
                .bytes()
                .chain(fraction.bytes())
                .fold(0, |sum, digit| sum * 10 + i64::from(digit - b'0'));
            let units = (units * i64::from(amount.signum())).checked_mul(factor);
            return Ok((amount, Self { units, exponent }));
        }
        let capped = factor > 1 && amount.nanos().map(i128::abs) == Some(BINARY_CAP_NANOS);
        Ok((amount, Self { units: None, exponent: if capped { 0 } else { -NANO_DIGITS } }))
    }

    /// The amount, if apimachinery takes it for a 64-bit integer.
    pub fn as_i64(self) -> Option<i64> {
        self.units_of(0)
    }

    /// The form of the same amount with the other sign.
    pub fn negated(self) -> Self {
        Self { units: self.units.and_then(i64::checked_neg), ..self }
    }

    /// The form of a sum.
    pub fn plus(self, other: Self) -> Self {
        match (self.units, other.units) {
            (Some(_), Some(0)) => self,
            (Some(0), Some(_)) => other,
            _ => {
                let exponent = self.exponent.min(other.exponent);
                let terms = self.units_of(exponent).zip(other.units_of(exponent));
                Self { units: terms.and_then(|(a, b)| a.checked_add(b)), exponent }
            }
        }
    }

    /// The units as a float times the power of ten as a float, with the rounding that this brings.
    pub fn approximate(self, amount: &Quantity) -> f64 {
        let mut units = amount.decimal();
        units.exponent -= self.exponent;
        let float = |text: String| text.parse().unwrap_or(f64::NAN);
        // Go multiplies two table entries to make a power of ten.
        let (coarse, fine) = (self.exponent / 32 * 32, (self.exponent % 32).abs());
        let (coarse, fine) = (float(format!("1e{coarse}")), float(format!("1e{fine}")));
        float(units.to_string()) * if self.exponent < 0 { coarse / fine } else { coarse * fine }
    }

    fn units_of(self, exponent: i64) -> Option<i64> {
        let shift = u32::try_from(self.exponent - exponent).ok()?;
        match self.units? {
            0 => Some(0),
            units => units.checked_mul(10_i64.checked_pow(shift)?),
        }
    }
}

impl From<i64> for QuantityForm {
    fn from(units: i64) -> Self {
        Self { units: Some(units), exponent: 0 }
    }
}
