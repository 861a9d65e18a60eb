//! The name that Kubernetes' signer would put in a certificate.
//!
//! To read another name than the signer does would be a hole, and PEM and X.509 libraries are lenient in other
//! places than Go is. So whatever could be read in two ways has no name here.

use base64::Engine as _;
use base64::engine::general_purpose::STANDARD;
use x509_parser::asn1_rs::{Any, Class, FromDer, Tag};
use x509_parser::oid_registry::OID_X509_COMMON_NAME;

const TEXT_TAGS: [Tag; 4] = [Tag::PrintableString, Tag::Utf8String, Tag::Ia5String, Tag::T61String];

/// The last common name of the PKCS#10 request in the first PEM block of this base64 text.
pub fn common_name(encoded: &str) -> Option<String> {
    let der = first_block(&String::from_utf8_lossy(&STANDARD.decode(encoded).ok()?))?;
    let [request] = &elements(&der)?[..] else { return None };
    let [info, _algorithm, _signature] = &inside(request, Tag::Sequence)?[..] else { return None };
    let [_version, subject, _key, ..] = &inside(info, Tag::Sequence)?[..] else { return None };
    // x509-parser stops in silence at a part of a subject that it cannot read, such as an empty set. Go reads on.
    let mut last = None;
    for set in inside(subject, Tag::Sequence)? {
        for attribute in inside(&set, Tag::Set)? {
            let [kind, value] = <[_; 2]>::try_from(inside(&attribute, Tag::Sequence)?).ok()?;
            if kind.data == OID_X509_COMMON_NAME.as_bytes() {
                last = Some((kind, value));
            }
        }
    }
    let (kind, name) = last?;
    let is_text = is(&kind, Tag::Oid) && TEXT_TAGS.iter().any(|&tag| is(&name, tag));
    String::from_utf8(name.data.to_vec()).ok().filter(|_| is_text)
}

/// Go skips a block that is not well formed and takes the next, so the first must be just what Go accepts.
fn first_block(text: &str) -> Option<Vec<u8>> {
    let lines = text.lines().map(|line| line.trim_end_matches([' ', '\t']));
    let lines: Vec<&str> = lines.skip_while(|line| !line.starts_with("-----BEGIN ")).collect();
    let ["-----BEGIN CERTIFICATE REQUEST-----", rest @ ..] = lines.as_slice() else { return None };
    let body = &rest[..rest.iter().position(|&line| line == "-----END CERTIFICATE REQUEST-----")?];
    let is_header = |line: &&&str| line.contains(':') && !line.contains("-----");
    let body = body.iter().skip_while(is_header).flat_map(|line| line.split([' ', '\t']));
    STANDARD.decode(body.collect::<String>()).ok()
}

fn is(element: &Any<'_>, tag: Tag) -> bool {
    element.class() == Class::Universal
        && element.tag() == tag
        && element.header.is_constructed() == matches!(tag, Tag::Sequence | Tag::Set)
}

fn inside<'a>(container: &Any<'a>, tag: Tag) -> Option<Vec<Any<'a>>> {
    elements(is(container, tag).then_some(container.data)?)
}

/// The DER elements that fill these bytes exactly.
fn elements(mut bytes: &[u8]) -> Option<Vec<Any<'_>>> {
    let mut found = Vec::new();
    while !bytes.is_empty() {
        let element;
        (bytes, element) = Any::from_der(bytes).ok()?;
        found.push(element);
    }
    Some(found)
}
