//! Times, as nanoseconds since 1970, alone or in an array with a zone's name.

use jiff::civil::Date;
use jiff::tz::TimeZone;
use jiff::{Span, Timestamp, ZonedDateTime};

use super::{Builtin, builtin};
use crate::meter::{Meter, OrUndefined, Outcome, require};
use crate::value::{Shape, Value};

const WORK_PER_TIME: usize = 100;
const WORK_PER_ZONE: usize = 5_000;
const DAY: u64 = 86_400_000_000_000;
/// The units that OPA adds to Go's.
const LONG_UNITS: [(&str, u64); 3] = [("d", DAY), ("w", 7 * DAY), ("y", 365 * DAY)];

pub static ALL: &[Builtin] = &[
    builtin("time.now_ns", 0, |_, host| Ok(Value::Int(host.now_ns))),
    builtin("time.parse_duration_ns", 1, |a, m| {
        m.work(a[0].text()?.len())?;
        verdict_value::parse_duration_with(a[0].text()?, &LONG_UNITS).map(Value::Int).or_undefined()
    }),
    builtin("time.parse_rfc3339_ns", 1, |a, m| {
        m.work(WORK_PER_TIME)?;
        // The library also reads ISO 8601's other forms, and Go does not.
        let shape: String =
            a[0].text()?.chars().take(64).map(|it| if it.is_ascii_digit() { '0' } else { it }).collect();
        let rest = shape.strip_prefix("0000-00-00T00:00:00").or_undefined()?;
        require(["Z", "+00:00", "-00:00"].contains(&rest.trim_start_matches(['.', ',', '0'])))?;
        nanoseconds(a[0].text()?.parse().or_undefined()?)
    }),
    builtin("time.date", 1, |a, m| {
        zoned(&a[0], m).and_then(|it| triple([it.year(), it.month().into(), it.day().into()], m))
    }),
    builtin("time.clock", 1, |a, m| {
        zoned(&a[0], m).and_then(|it| triple([it.hour(), it.minute(), it.second()].map(i16::from), m))
    }),
    builtin("time.weekday", 1, |a, m| Value::string(&zoned(&a[0], m)?.strftime("%A").to_string(), m)),
    builtin("time.add_date", 4, |a, m| {
        let time = zoned(&a[0], m)?;
        // Days past the end of a month run into the next, as in Go.
        let months = Span::new().try_years(a[1].int()?).or_undefined()?;
        let month = time.date().first_of_month().checked_add(months).or_undefined()?;
        let month = month.checked_add(Span::new().try_months(a[2].int()?).or_undefined()?).or_undefined()?;
        let days =
            Span::new().try_days(a[3].int()?.saturating_add(i64::from(time.day()) - 1)).or_undefined()?;
        let date: Date = month.checked_add(days).or_undefined()?;
        nanoseconds(
            date.to_datetime(time.time())
                .to_zoned_datetime(time.time_zone().clone())
                .or_undefined()?
                .timestamp(),
        )
    }),
];

fn nanoseconds(time: Timestamp) -> Outcome<Value> {
    i64::try_from(time.as_nanosecond()).map(Value::Int).or_undefined()
}

fn triple(parts: [i16; 3], meter: &Meter) -> Outcome<Value> {
    Value::collect(Shape::Array, parts.map(|part| Value::Int(part.into())), meter)
}

fn zoned(value: &Value, meter: &Meter) -> Outcome<ZonedDateTime> {
    let parts = value.items(Shape::Array).unwrap_or(std::slice::from_ref(value));
    let zone = match parts.get(1).map_or(Ok(""), Value::text)? {
        "" | "UTC" | "Local" => TimeZone::UTC,
        name => {
            meter.work(WORK_PER_ZONE + name.len())?;
            TimeZone::get(name).ok().filter(|zone| zone.iana_name() == Some(name)).or_undefined()?
        }
    };
    let time =
        i64::try_from(parts.first().or_undefined()?.ratio(meter)?.whole().or_undefined()?).or_undefined()?;
    Ok(Timestamp::from_nanosecond(time.into()).or_undefined()?.to_zoned_datetime(zone))
}
