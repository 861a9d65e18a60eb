//! Comparison, arithmetic and units.

use num_bigint::BigInt;

use super::collections::difference;
use super::{Builtin, builtin, truth};
use crate::decimal::Ratio;
use crate::meter::{Halt, Meter, OrUndefined, Outcome, require};
use crate::value::{Shape, Value};

pub static ALL: &[Builtin] = &[
    builtin("equal", 2, |a, m| truth(a[0].equals(&a[1], m)?)),
    builtin("neq", 2, |a, m| truth(!a[0].equals(&a[1], m)?)),
    builtin("lt", 2, |a, m| truth(a[0].compare(&a[1], m)?.is_lt())),
    builtin("lte", 2, |a, m| truth(a[0].compare(&a[1], m)?.is_le())),
    builtin("gt", 2, |a, m| truth(a[0].compare(&a[1], m)?.is_gt())),
    builtin("gte", 2, |a, m| truth(a[0].compare(&a[1], m)?.is_ge())),
    builtin("plus", 2, |a, m| plus(&a[0], &a[1], m)),
    builtin("minus", 2, |a, m| match a[0].shape() {
        Some(_) => difference(&a[0], &a[1], m),
        None => compute(&a[0], &a[1], m, i64::checked_sub, |a, b| Some(a.plus(&b.negated()))),
    }),
    builtin("mul", 2, |a, m| times(&a[0], &a[1], m)),
    builtin("div", 2, |a, m| {
        compute(
            &a[0],
            &a[1],
            m,
            |a, b| (a.checked_rem(b)? == 0).then(|| a / b),
            |a, b| Some(a.times(&b.inverse()?)),
        )
    }),
    builtin("rem", 2, |a, m| match a {
        [Value::Int(a), Value::Int(b)] if *b > 0 => Ok(Value::Int(a % b)),
        _ => bitwise(a, m, |a, b| (b != BigInt::ZERO).then(|| a % b)),
    }),
    builtin("abs", 1, |a, m| match a[0] {
        Value::Int(int) if int != i64::MIN => Ok(Value::Int(int.abs())),
        _ => float(&a[0].ratio(m)?.abs(), m),
    }),
    builtin("round", 1, |a, m| integer(&a[0].ratio(m)?.float().round(), m)),
    builtin("floor", 1, |a, m| rounded(&a[0], 0, Ratio::floor, m)),
    builtin("ceil", 1, |a, m| rounded(&a[0], 1, |it| -it.negated().floor(), m)),
    builtin("sum", 1, |a, m| a[0].elements()?.iter().try_fold(Value::Int(0), |sum, it| plus(&sum, it, m))),
    builtin("product", 1, |a, m| {
        a[0].elements()?.iter().try_fold(Value::Int(1), |all, it| times(&all, it, m))
    }),
    builtin("numbers.range", 2, |a, m| range(a, 1, m)),
    builtin("numbers.range_step", 3, |a, m| range(a, a[2].int()?, m)),
    builtin("bits.and", 2, |a, m| bitwise(a, m, |a, b| Some(a & b))),
    builtin("bits.or", 2, |a, m| bitwise(a, m, |a, b| Some(a | b))),
    builtin("bits.xor", 2, |a, m| bitwise(a, m, |a, b| Some(a ^ b))),
    builtin("bits.negate", 1, |a, m| integer(&!whole(&a[0], m)?, m)),
    builtin("bits.lsh", 2, |a, m| integer(&(whole(&a[0], m)? << shift(&a[1])?), m)),
    builtin("bits.rsh", 2, |a, m| integer(&(whole(&a[0], m)? >> shift(&a[1])?), m)),
    builtin("format_int", 2, |a, m| {
        let base = a[1].int().ok().filter(|base| [2, 8, 10, 16].contains(base)).or_undefined()?;
        Value::string(&a[0].ratio(m)?.float().truncated().to_str_radix(base as u32), m)
    }),
    builtin("to_number", 1, |a, m| match &a[0] {
        Value::Null => Ok(Value::Int(0)),
        Value::Bool(flag) => Ok(Value::Int((*flag).into())),
        Value::String(text) => to_number(text, m),
        other => require(other.is_number()).map(|()| other.clone()),
    }),
    builtin("units.parse", 1, |a, m| units(a[0].text()?, m)),
    builtin("units.parse_bytes", 1, |a, m| {
        let (amount, unit) = quantity(a[0].text()?, m)?;
        let unit = unit.to_ascii_lowercase();
        let unit = unit.strip_suffix('b').filter(|it| !it.is_empty()).unwrap_or(&unit);
        integer(&multiplied(&amount.float(), unit)?.float().truncated(), m)
    }),
];

fn number(text: &str, meter: &Meter) -> Outcome<Value> {
    let number = Value::number(text);
    meter.reserve(if matches!(number, Value::Int(_)) { 0 } else { size_of::<Value>() + text.len() })?;
    Ok(number)
}

fn to_number(text: &str, meter: &Meter) -> Outcome<Value> {
    meter.work(text.len())?;
    let float = verdict_value::parse_float(text).filter(|float| float.is_finite()).or_undefined()?;
    let is_hexadecimal = text.contains(['x', 'X']);
    number(&if is_hexadecimal { float.to_string() } else { text.replace('_', "") }, meter)
}

fn integer(whole: &BigInt, meter: &Meter) -> Outcome<Value> {
    number(&whole.to_string(), meter)
}

fn float(ratio: &Ratio, meter: &Meter) -> Outcome<Value> {
    match ratio.whole().and_then(|whole| i64::try_from(whole).ok()) {
        Some(int) => Ok(Value::Int(int)),
        None => number(&ratio.text(meter)?, meter),
    }
}

fn whole(value: &Value, meter: &Meter) -> Outcome<BigInt> {
    value.ratio(meter)?.float().whole().or_undefined()
}

/// OPA loses the sign of a number between -1 and 0, and gives what it would for a positive fraction.
fn rounded(value: &Value, of_fraction: i64, round: fn(&Ratio) -> BigInt, meter: &Meter) -> Outcome<Value> {
    let float = value.ratio(meter)?.float();
    if float.is_negative() && float.truncated() == BigInt::ZERO {
        return Ok(Value::Int(of_fraction));
    }
    integer(&round(&float), meter)
}

fn shift(value: &Value) -> Outcome<u64> {
    const MAX_SHIFT: u64 = 1_024;
    Some(u64::try_from(value.int()?).or_undefined()?)
        .filter(|it| *it <= MAX_SHIFT)
        .ok_or(Halt::Exhausted("digits"))
}

fn bitwise(operands: &[Value], meter: &Meter, apply: fn(BigInt, BigInt) -> Option<BigInt>) -> Outcome<Value> {
    integer(&apply(whole(&operands[0], meter)?, whole(&operands[1], meter)?).or_undefined()?, meter)
}

fn compute(
    a: &Value,
    b: &Value,
    meter: &Meter,
    small: fn(i64, i64) -> Option<i64>,
    large: fn(Ratio, Ratio) -> Option<Ratio>,
) -> Outcome<Value> {
    meter.work(2)?;
    if let (Value::Int(a), Value::Int(b)) = (a, b)
        && let Some(result) = small(*a, *b)
    {
        return Ok(Value::Int(result));
    }
    float(&large(a.ratio(meter)?.float(), b.ratio(meter)?.float()).or_undefined()?, meter)
}

fn plus(a: &Value, b: &Value, meter: &Meter) -> Outcome<Value> {
    compute(a, b, meter, i64::checked_add, |a, b| Some(a.plus(&b)))
}

fn times(a: &Value, b: &Value, meter: &Meter) -> Outcome<Value> {
    compute(a, b, meter, i64::checked_mul, |a, b| Some(a.times(&b)))
}

fn range(ends: &[Value], step: i64, meter: &Meter) -> Outcome<Value> {
    let end = |value| i64::try_from(whole(value, meter)?).map_err(|_| Halt::Exhausted("digits"));
    let (from, to) = (end(&ends[0])?, end(&ends[1])?);
    let step = usize::try_from(step).ok().filter(|step| *step > 0).or_undefined()?;
    if from <= to {
        Value::collect(Shape::Array, (from..=to).step_by(step).map(Value::Int), meter)
    } else {
        Value::collect(Shape::Array, (to..=from).rev().step_by(step).map(Value::Int), meter)
    }
}

fn quantity(text: &str, meter: &Meter) -> Outcome<(Ratio, String)> {
    meter.work(text.len())?;
    let text = text.replace('"', "");
    let amount = text.trim_end_matches(|it: char| it.is_ascii_alphabetic());
    require(amount.parse::<f64>().is_ok())?;
    Ok((Ratio::parse(amount, meter)?, text[amount.len()..].into()))
}

fn multiplied(amount: &Ratio, unit: &str) -> Outcome<Ratio> {
    let power =
        |prefix: &str| ["k", "m", "g", "t", "p", "e"].iter().position(|it| *it == prefix).or_undefined();
    Ok(match unit.strip_suffix('i') {
        Some(prefix) => amount.scaled(1024, power(prefix)? as i64 + 1),
        None if unit.is_empty() => amount.clone(),
        None => amount.scaled(1000, power(unit)? as i64 + 1),
    })
}

fn units(text: &str, meter: &Meter) -> Outcome<Value> {
    const DECIMALS: usize = 10;
    let (amount, unit) = quantity(text, meter)?;
    // OPA's thousandth is the float64 nearest to it, so `1000m` is not quite whole.
    let thousandth = Ratio::from(BigInt::from(1_152_921_504_606_847_i64)).scaled(2, -60);
    let amount = if unit == "m" {
        amount.times(&thousandth)
    } else {
        multiplied(&amount, &unit.to_ascii_lowercase())?
    };
    if let Some(whole) = amount.whole() {
        return integer(&whole, meter);
    }
    let digits = format!("{:01$}", amount.abs().scaled(10, DECIMALS as i64).round(), DECIMALS + 1);
    let (whole, fraction) = digits.split_at(digits.len() - DECIMALS);
    number(&format!("{}{whole}.{fraction}", if amount.is_negative() { "-" } else { "" }), meter)
}
