//! Conversions between types.

use super::{Cost, Library, text_to_parse, time};
use crate::context::{Context, Res};
use crate::fault::Fault;
use crate::go;
use crate::opaque::Timestamp;
use crate::val::Val;

const TWO_TO_THE_63: f64 = (1_u64 << 63) as f64;

pub fn declare(library: &mut Library) {
    library
        .add("dyn(A) -> dyn", Cost::Unit, |_, arguments| arguments.first().copied().ok_or(Fault::NoOverload));
    library.add("type(A) -> type<A>", Cost::Unit, |_, arguments| {
        take!(arguments, value);
        Ok(Val::Type(value.type_name()))
    });
    library.add_each(&["bool", "string"], "bool($) -> bool", Cost::Unit, to_bool);
    library.add("bytes(bytes) -> bytes", Cost::Unit, to_bytes);
    library.add("bytes(string) -> bytes", Cost::Passes(1), to_bytes);
    library.add_each(&["double", "int", "string", "uint"], "double($) -> double", Cost::Unit, to_double);
    library.add_each(&["duration", "int", "string"], "duration($) -> duration", Cost::Unit, to_duration);
    let to_int_types = ["int", "double", "duration", "string", "timestamp", "uint"];
    library.add_each(&to_int_types, "int($) -> int", Cost::Unit, to_int);
    library.add_each(&["timestamp", "int", "string"], "timestamp($) -> timestamp", Cost::Unit, to_timestamp);
    library.add_each(&["uint", "double", "int", "string"], "uint($) -> uint", Cost::Unit, to_uint);
    let to_string_types = ["string", "bool", "double", "duration", "int", "timestamp", "uint", "IP", "CIDR"];
    library.add_each(&to_string_types, "string($) -> string", Cost::Unit, to_string);
    library.add("string(bytes) -> string", Cost::Passes(1), to_string);
}

fn to_bool<'a>(_: &mut Context<'a>, arguments: &[Val<'a>]) -> Res<'a> {
    match *arguments {
        [value @ Val::Bool(_)] => Ok(value),
        [Val::String("1" | "t" | "T" | "true" | "TRUE" | "True")] => Ok(Val::Bool(true)),
        [Val::String("0" | "f" | "F" | "false" | "FALSE" | "False")] => Ok(Val::Bool(false)),
        [Val::String(_)] => Err(Fault::Error(&"type conversion error from 'string' to 'bool'")),
        _ => Err(Fault::NoOverload),
    }
}

fn to_bytes<'a>(_: &mut Context<'a>, arguments: &[Val<'a>]) -> Res<'a> {
    match *arguments {
        [value @ Val::Bytes(_)] => Ok(value),
        [Val::String(text)] => Ok(Val::Bytes(text.as_bytes())),
        _ => Err(Fault::NoOverload),
    }
}

fn to_double<'a>(context: &mut Context<'a>, arguments: &[Val<'a>]) -> Res<'a> {
    Ok(Val::Double(match *arguments {
        [Val::Double(number)] => number,
        [Val::Int(number)] => number as f64,
        [Val::Uint(number)] => number as f64,
        _ => verdict_value::parse_float(text_to_parse(context, arguments)?)
            .ok_or(Fault::Error(&"type conversion error from 'string' to 'double'"))?,
    }))
}

fn to_int<'a>(context: &mut Context<'a>, arguments: &[Val<'a>]) -> Res<'a> {
    Ok(Val::Int(match *arguments {
        [Val::Int(number) | Val::Duration(number)] => number,
        [Val::Uint(number)] => number.try_into().map_err(|_| Fault::OVERFLOW)?,
        [Val::Double(number)] if number.abs() < TWO_TO_THE_63 => number as i64,
        [Val::Double(_)] => return Err(Fault::OVERFLOW),
        [Val::Timestamp(time)] => time.seconds_since_epoch(),
        _ => (text_to_parse(context, arguments)?.parse())
            .map_err(|_| Fault::Error(&"type conversion error from 'string' to 'int'"))?,
    }))
}

fn to_uint<'a>(context: &mut Context<'a>, arguments: &[Val<'a>]) -> Res<'a> {
    Ok(Val::Uint(match *arguments {
        [Val::Uint(number)] => number,
        [Val::Int(number @ 0..)] => number as u64,
        [Val::Double(number)] if (0.0..2.0 * TWO_TO_THE_63).contains(&number) => number as u64,
        [Val::Int(_) | Val::Double(_)] => return Err(Fault::Error(&"unsigned integer overflow")),
        _ => Some(text_to_parse(context, arguments)?)
            .filter(|text| !text.starts_with('+'))
            .and_then(|text| text.parse().ok())
            .ok_or(Fault::Error(&"type conversion error from 'string' to 'uint'"))?,
    }))
}

fn to_duration<'a>(context: &mut Context<'a>, arguments: &[Val<'a>]) -> Res<'a> {
    match *arguments {
        [value @ Val::Duration(_)] => Ok(value),
        [Val::Int(_)] => Err(Fault::Error(&"type conversion error from 'int' to 'google.protobuf.Duration'")),
        _ => verdict_value::parse_duration(text_to_parse(context, arguments)?)
            .map(Val::Duration)
            .ok_or(Fault::Error(&"type conversion error from 'string' to 'google.protobuf.Duration'")),
    }
}

fn to_timestamp<'a>(context: &mut Context<'a>, arguments: &[Val<'a>]) -> Res<'a> {
    match *arguments {
        [value @ Val::Timestamp(_)] => Ok(value),
        [Val::Int(seconds)] => Timestamp::EPOCH.shifted(i128::from(seconds) * time::NANOS_PER_SECOND),
        _ => Timestamp::parse(text_to_parse(context, arguments)?)
            .ok_or(Fault::Error(&"type conversion error from 'string' to 'google.protobuf.Timestamp'"))?
            .shifted(0),
    }
}

fn to_string<'a>(context: &mut Context<'a>, arguments: &[Val<'a>]) -> Res<'a> {
    match *arguments {
        [value @ Val::Digest(_)] => Ok(value),
        [value] => to_text(context, value).map(Val::String),
        _ => Err(Fault::NoOverload),
    }
}

/// What `string()` makes of a value.
pub fn to_text<'a>(context: &mut Context<'a>, value: Val<'a>) -> Res<'a, &'a str> {
    match value.revealed()? {
        Val::String(text) => Ok(text),
        Val::Bool(flag) => Ok(if flag { "true" } else { "false" }),
        Val::Bytes(bytes) => {
            context.meter.scan(bytes.len() * 4)?;
            str::from_utf8(bytes)
                .map_err(|_| Fault::Error(&"invalid UTF-8 in bytes, cannot convert to string"))
        }
        Val::Int(number) => context.display(number),
        Val::Uint(number) => context.display(number),
        Val::Double(number) => context.display(go::float_text(number)),
        Val::Duration(nanos) => context.display(format_args!("{}s", time::float_seconds(nanos))),
        Val::Timestamp(time) => context.display(time),
        Val::Ip(address) => context.display(address),
        Val::Cidr(network) => context.display(network),
        _ => Err(Fault::NoOverload),
    }
}
