//! Decimal numbers of any size, kept as significant digits and an exponent so that no power is expanded.

use std::cmp::Ordering;

/// `digits × 10^exponent`, with no leading or trailing zero in `digits`. Zero has no digits.
#[derive(Debug, Clone, PartialEq, Eq, Hash, Default)]
pub struct Decimal {
    pub negative: bool,
    pub digits: Vec<u8>,
    pub exponent: i64,
}

impl Decimal {
    /// Takes digit values from 0 to 9, the most significant first.
    pub fn new(negative: bool, digits: impl Iterator<Item = u8>, exponent: i64) -> Self {
        let mut digits: Vec<u8> = digits.skip_while(|&digit| digit == 0).collect();
        let zeros = digits.iter().rev().take_while(|&&digit| digit == 0).count();
        digits.truncate(digits.len() - zeros);
        if digits.is_empty() {
            return Self::default();
        }
        Self { negative, digits, exponent: exponent + zeros as i64 }
    }

    pub fn from_parts(negative: bool, whole: &str, fraction: &str, exponent: i64) -> Self {
        let digits = whole.bytes().chain(fraction.bytes()).map(|digit| digit - b'0');
        Self::new(negative, digits, exponent - fraction.len() as i64)
    }

    /// One spelling for all the JSON numbers of one value.
    pub fn canonical_json_number(text: &str) -> String {
        let unsigned = text.trim_start_matches('-');
        let (mantissa, exponent) = unsigned.split_once(['e', 'E']).unwrap_or((unsigned, "0"));
        let (whole, fraction) = mantissa.split_once('.').unwrap_or((mantissa, ""));
        // No API server stores so large an exponent. Such a number equals only its own spelling.
        let Ok(exponent) = exponent.parse::<i32>() else { return format!("~{text}") };
        Self::from_parts(text.starts_with('-'), whole, fraction, exponent.into()).to_string()
    }

    /// How many digits stand before the decimal point. Negative for leading zeros after it.
    pub fn magnitude(&self) -> i64 {
        self.digits.len() as i64 + self.exponent
    }

    pub fn times(&self, factor: u64) -> Self {
        let mut carry = 0_u128;
        let mut product = Vec::with_capacity(self.digits.len() + 20);
        let mut digits = self.digits.iter().rev().peekable();
        while digits.peek().is_some() || carry != 0 {
            carry += u128::from(digits.next().copied().unwrap_or(0)) * u128::from(factor);
            product.push((carry % 10) as u8);
            carry /= 10;
        }
        Self::new(self.negative, product.into_iter().rev(), self.exponent)
    }

    /// Rounds away from zero to a multiple of `10^exponent`.
    pub fn rounded_up_to(mut self, exponent: i64) -> Self {
        if self.digits.is_empty() || self.exponent >= exponent {
            return self;
        }
        self.digits.truncate(usize::try_from(self.magnitude() - exponent).unwrap_or(0));
        let nines = self.digits.iter().rev().take_while(|&&digit| digit == 9).count();
        self.digits.truncate(self.digits.len() - nines);
        match self.digits.last_mut() {
            Some(last) => *last += 1,
            None => self.digits.push(1),
        }
        self.exponent = exponent + nines as i64;
        self
    }

    pub fn signum(&self) -> i8 {
        if self.negative { -1 } else { i8::from(!self.digits.is_empty()) }
    }

    pub fn compare(&self, other: &Self) -> Ordering {
        self.signum().cmp(&other.signum()).then_with(|| {
            let size = (self.magnitude(), &self.digits).cmp(&(other.magnitude(), &other.digits));
            if self.negative { size.reverse() } else { size }
        })
    }
}

impl std::fmt::Display for Decimal {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let sign = if self.negative { "-" } else { "" };
        let digits: String = self.digits.iter().map(|&digit| char::from(b'0' + digit)).collect();
        write!(formatter, "{sign}{digits:0>1}e{}", self.exponent)
    }
}
