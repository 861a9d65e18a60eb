//! Base64, JSON, YAML, gzip and hashes.

use std::io::Read;

use base64::Engine;
use base64::engine::{DecodePaddingMode, GeneralPurpose, GeneralPurposeConfig};
use flate2::Compression;
use flate2::read::{GzEncoder, MultiGzDecoder};
use sha2::Digest;
use verdict_value::embedded;

use super::{Cost, Function, Library, text_to_parse, to_text};
use crate::context::{Context, Res};
use crate::fault::Fault;
use crate::json;
use crate::val::Val;

const BASE64: GeneralPurpose = GeneralPurpose::new(
    &base64::alphabet::STANDARD,
    GeneralPurposeConfig::new()
        .with_decode_allow_trailing_bits(true)
        .with_decode_padding_mode(DecodePaddingMode::Indifferent),
);
/// The work for each byte of YAML, and of text that is compressed.
const SLOW_WORK_PER_BYTE: usize = 8;
/// The work of setting up a parser or a compressor.
const START_WORK: usize = 5000;
/// The work of expanding aliases as far as the YAML reader does before it gives up.
const ALIAS_WORK: usize = 4_000_000;

pub fn declare(library: &mut Library) {
    let functions: [(&str, Function); 7] = [
        ("base64.encode(bytes) -> string", |context, arguments| {
            take!(arguments, Val::Bytes(bytes));
            context.meter.work(bytes.len() / 4)?;
            context.copy(&BASE64.encode(bytes)).map(Val::String)
        }),
        ("base64.decode(string) -> bytes", |context, arguments| {
            let bytes = BASE64.decode(text_to_parse(context, arguments)?.replace(['\r', '\n'], ""));
            keep_bytes(context, &bytes.map_err(|_| Fault::Error(&"illegal base64 data"))?)
        }),
        ("json.unmarshal(dyn) -> dyn", |context, arguments| {
            let text = text_to_parse(context, arguments)?;
            let document = embedded::json(text).map_err(|_| Fault::Error(&"the text is not JSON"))?;
            json::read(context, document.root())
        }),
        ("json.marshal(dyn) -> string", marshal),
        ("yaml.parse(string) -> dyn", parse_yaml),
        ("gzip.compress(dyn) -> bytes", |context, arguments| {
            take!(arguments, Val::String(text));
            context.meter.work(START_WORK + SLOW_WORK_PER_BYTE * text.len())?;
            read_all(context, GzEncoder::new(text.as_bytes(), Compression::default())).map(Val::Bytes)
        }),
        ("gzip.decompress(bytes) -> string", |context, arguments| {
            take!(arguments, Val::Bytes(bytes));
            context.meter.work(START_WORK + SLOW_WORK_PER_BYTE * bytes.len())?;
            let plain = read_all(context, MultiGzDecoder::new(bytes))?;
            to_text(context, Val::Bytes(plain)).map(Val::String)
        }),
    ];
    for (signature, function) in functions {
        library.add(signature, Cost::Unit, function);
    }
    let hashes: [(&str, Function); 3] =
        [("md5", hash::<md5::Md5>), ("sha1", hash::<sha1::Sha1>), ("sha256", hash::<sha2::Sha256>)];
    for (name, function) in hashes {
        library.add_each(&["", "hash."], &format!("${name}(string) -> string"), Cost::Unit, function);
    }
}

fn keep_bytes<'a>(context: &mut Context<'a>, bytes: &[u8]) -> Res<'a> {
    context.meter.reserve(bytes.len())?;
    Ok(Val::Bytes(context.arena.alloc_slice_copy(bytes)))
}

/// Pays block by block, since a few bytes can unpack to any size.
fn read_all<'a>(context: &mut Context<'a>, mut reader: impl Read) -> Res<'a, &'a [u8]> {
    let (mut all, mut block) = (Vec::new(), [0; 4096]);
    loop {
        let count = reader.read(&mut block).map_err(|_| Fault::Error(&"invalid gzip data"))?;
        if count == 0 {
            return Ok(context.arena.alloc_slice_copy(&all));
        }
        context.meter.work(count / 2)?;
        context.meter.reserve(2 * count)?;
        all.extend_from_slice(&block[..count]);
    }
}

fn hash<'a, Hash: Digest>(context: &mut Context<'a>, arguments: &[Val<'a>]) -> Res<'a> {
    let text = text_to_parse(context, arguments)?;
    context.meter.work(200 + text.len() / 2)?;
    let hex: String = Hash::digest(text).iter().map(|byte| format!("{byte:02x}")).collect();
    context.copy(&hex).map(Val::String)
}

/// Go escapes the characters that mean something in HTML. JSON has them only inside strings.
fn marshal<'a>(context: &mut Context<'a>, arguments: &[Val<'a>]) -> Res<'a> {
    const ESCAPED: [char; 5] = ['<', '>', '&', '\u{2028}', '\u{2029}'];
    take!(arguments, value);
    let plain = json::write(context, value, to_text)?;
    context.meter.work(plain.len())?;
    let mut escaped = context.string(plain.len() + 5 * plain.matches(ESCAPED).count())?;
    for character in plain.chars() {
        match ESCAPED.contains(&character) {
            true => escaped.push_str(&format!("\\u{:04x}", u32::from(character))),
            false => escaped.push(character),
        }
    }
    Ok(Val::String(escaped.into_bump_str()))
}

/// The first document.
fn parse_yaml<'a>(context: &mut Context<'a>, arguments: &[Val<'a>]) -> Res<'a> {
    take!(arguments, Val::String(text));
    context.meter.work(START_WORK / 10 + SLOW_WORK_PER_BYTE * text.len())?;
    let Ok(document) = embedded::yaml(text) else {
        context.meter.work(if text.contains('&') && text.contains('*') { ALIAS_WORK } else { 0 })?;
        return Err(Fault::Error(&"the text is not YAML"));
    };
    let Some(document) = document else { return Ok(Val::Null) };
    context.meter.work(document.size_in_bytes() / 4)?;
    json::read(context, document.root())
}
