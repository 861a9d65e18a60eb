//! A question whose objects may go with parts held back: `managedFields`, which hardly any policy reads, and a
//! Secret's values.

use std::ops::Range;

use bytes::Bytes;
use verdict_model::{Error, ErrorKind, Part, Question, Topic, restore, secret};
use verdict_value::{Document, Value};

use crate::masking::mask;

/// An object, and its metadata, where `managedFields` is found.
const OUTLINE_DEPTH: usize = 2;

/// What becomes of the values of Secrets, in the request and among the facts.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum SecretValues {
    /// They are sent as they are, as there is no hop to cross.
    Sent,
    /// They are masked until a policy reads them.
    OnRequest,
    /// They are always masked. A policy that reads them fails, for this reason.
    Withheld(&'static str),
}

/// A question, and its objects as they came.
#[derive(Debug, Clone)]
pub struct Inquiry {
    /// What is asked. After the rounds it holds the facts that it was decided on.
    pub question: Question,
    objects: [Object; 2],
    is_secret: bool,
    has_nothing_to_keep: bool,
}

#[derive(Debug, Clone)]
struct Object {
    json: Bytes,
    /// What to cut out to drop `metadata.managedFields`.
    managed_fields: Option<Range<usize>>,
}

impl Inquiry {
    /// Fails if an object is not JSON.
    pub fn new(question: Question) -> Result<Self, Error> {
        let texts = [question.request.old_object.clone(), question.request.object.clone()];
        let [old, new] = texts.each_ref().map(|json| {
            let parsed = (!json.is_empty()).then(|| Document::outline(json, OUTLINE_DEPTH)).transpose();
            parsed.map_err(|error| {
                ErrorKind::InvalidArgument.because(format!("an object is not valid JSON: {error}"))
            })
        });
        let (old, new) = (old?, new?);
        Ok(Self::of_outlined(question, [&old, &new].map(|object| object.as_ref().map(Document::root))))
    }

    /// `outlined` are the request's old and new object, read down to the members of their metadata.
    pub(crate) fn of_outlined(question: Question, outlined: [Option<Value<'_>>; 2]) -> Self {
        let request = &question.request;
        let object = |json: &Bytes, value: Option<Value<'_>>| Object {
            json: json.slice_ref(json.trim_ascii()),
            managed_fields: value.and_then(managed_fields_of),
        };
        let only_keeps = matches!(question.topic, Topic::Mutate { allows_mutation: false, .. });
        let may_keep =
            || outlined[0].zip(outlined[1]).is_some_and(|(old, new)| restore::may_keep_any(old, new));
        Self {
            has_nothing_to_keep: only_keeps && !may_keep(),
            objects: [object(&request.old_object, outlined[0]), object(&request.object, outlined[1])],
            is_secret: secret::is_request(request.resource.as_deref(), outlined.into_iter().flatten()),
            question,
        }
    }

    /// Whether the request is about a Secret.
    pub fn is_secret(&self) -> bool {
        self.is_secret
    }

    /// Whether it asks only for old values to be kept, and the objects show that there are none.
    pub fn has_nothing_to_keep(&self) -> bool {
        self.has_nothing_to_keep
    }

    /// The JSON of the old and of the new object, with nothing held back. One that is missing is empty.
    pub fn objects(&self) -> [&Bytes; 2] {
        self.objects.each_ref().map(|object| &object.json)
    }

    /// Puts the objects into the request, with only these of the parts that are otherwise held back.
    pub(crate) fn hold_back(&mut self, sent: &[Part], secrets: SecretValues) -> Result<(), Error> {
        let trims = !sent.contains(&Part::ManagedFields)
            && self.objects.iter().any(|object| object.managed_fields.is_some());
        let masks = self.is_secret && secrets != SecretValues::Sent && !sent.contains(&Part::SecretValues);
        let [old, new] = self.objects.each_ref().map(|Object { json, managed_fields }| {
            let json = match managed_fields {
                Some(cut) if trims => [&json[..cut.start], &json[cut.end..]].concat().into(),
                _ => json.clone(),
            };
            if masks { mask(&json) } else { Ok(json) }
        });
        let request = &mut self.question.request;
        (request.old_object, request.object) = (old?, new?);
        request.omitted.retain(|part| !sent.contains(part));
        for part in
            [trims.then_some(Part::ManagedFields), masks.then_some(Part::SecretValues)].into_iter().flatten()
        {
            self.omit(part);
        }
        Ok(())
    }

    pub(crate) fn omit(&mut self, part: Part) {
        let omitted = &mut self.question.request.omitted;
        omitted.extend((!omitted.contains(&part)).then_some(part));
    }
}

/// Where the member lies in the object's own text, with one comma: that before it, or else that after it.
fn managed_fields_of(object: Value<'_>) -> Option<Range<usize>> {
    let (text, base) = (object.raw().as_bytes(), object.range().start);
    let member = object.get("metadata")?.member_range("managedFields")?;
    let (start, end) = (member.start - base, member.end - base);
    let (before, after) = (text[..start].trim_ascii_end(), text[end..].trim_ascii_start());
    Some(match (before.last(), after.first()) {
        (Some(b','), _) => before.len() - 1..end,
        (_, Some(b',')) => start..text.len() - after.len() + 1,
        _ => start..end,
    })
}
