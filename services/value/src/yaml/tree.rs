//! From YAML events to JSON text, by way of a tree in which anchors and merge keys are resolved.

use std::borrow::Cow;
use std::collections::{HashMap, HashSet};

use base64::Engine as _;
use granit_parser::{ErrorKind, Event, Options, Parser, ScalarStyle, ScanError, Tag};

use super::repair::Repaired;
use super::scalar::{self, Plain};
use super::{Converted, Origins, RepeatedKeys, SyntaxError};
use crate::embedded::Unreadable;
use crate::json::{Document, MAX_DEPTH};
use crate::text::{printable, push_json_string, shorten};
use crate::with_stack;

/// Aliases may grow a file by this many bytes, beyond the growth that any YAML has as JSON.
const MAX_ALIAS_EXPANSION_BYTES: usize = 16 << 20;
/// Quotes and `null`s make JSON up to this many times longer than YAML that has no alias.
const JSON_GROWTH: usize = 8;
/// Text that was copied from a web page has these, and YAML takes them for letters.
const NO_BREAK_SPACE: char = '\u{a0}';

/// Who refused a text.
enum Fault {
    Parser(SyntaxError),
    Conversion(SyntaxError),
}

pub fn convert(text: &str, repeated_keys: RepeatedKeys) -> Result<Vec<Converted>, SyntaxError> {
    read(text, repeated_keys, false).map_err(|(Fault::Parser(error) | Fault::Conversion(error))| error)
}

pub fn first_document(text: &str) -> Result<Option<Document<'static>>, Unreadable> {
    match read(text, RepeatedKeys::LastWins, true) {
        Ok(mut documents) => Ok(documents.pop().map(|document| document.json)),
        Err(Fault::Parser(_)) => Err(Unreadable::Invalid),
        Err(Fault::Conversion(_)) => Err(Unreadable::Unsupported),
    }
}

fn read(text: &str, repeated_keys: RepeatedKeys, only_first: bool) -> Result<Vec<Converted>, Fault> {
    let mut options = Options::default();
    options.flow_nesting_limit = MAX_DEPTH;
    options.block_nesting_limit = MAX_DEPTH;
    options.block_scalar_eof_without_line_feed = true;
    let (mut repaired, mut documents) = (Repaired::new(text), Vec::new());
    // Where to read on after a repair, with the number of documents and the budget there.
    let mut mark = (0, 0, MAX_ALIAS_EXPANSION_BYTES + text.len() * JSON_GROWTH);
    loop {
        let (start, count, budget) = mark;
        documents.truncate(count);
        let mut tree = Tree { budget, repeated_keys, ..Tree::default() };
        let mut failure = None;
        for event in Parser::new_from_str_with_options(&repaired.text[start..], options.clone()) {
            let Ok((mut event, span)) = event.map_err(|error| failure = Some(error)) else { break };
            let offset = start + span.start.byte_offset().unwrap_or(0);
            match &mut event {
                Event::DocumentStart { .. }
                    if text.get(offset..).is_some_and(|rest| rest.starts_with("---")) =>
                {
                    mark = (offset, documents.len(), tree.budget);
                }
                Event::Scalar { value, .. } if repaired.was_dash(offset) => *value = "-".into(),
                _ => {}
            }
            if let Some(root) = tree.add(event, offset).map_err(Fault::Conversion)? {
                documents.extend(tree.finish(root).map_err(Fault::Conversion)?);
                if only_first {
                    return Ok(documents);
                }
            }
        }
        drop(tree);
        let Some(error) = failure else { return Ok(documents) };
        let offset = error.marker().byte_offset().map_or(text.len(), |offset| start + offset);
        if !repaired.repair(error.kind(), start, offset) {
            return Err(Fault::Parser(scan_error(text, &error, offset)));
        }
    }
}

fn scan_error(text: &str, error: &ScanError, offset: usize) -> SyntaxError {
    // A line that a no-break space has joined to its neighbour is noticed only on the next one.
    let mut nearby = text[..text.floor_char_boundary(offset)].lines().rev().take(2);
    let advice = match error.kind() {
        _ if nearby.any(|line| line.contains(NO_BREAK_SPACE)) => {
            "; look for a no-break space here or just above"
        }
        _ if text.contains("{{-") || text.contains("{{ ") => "; if this is a template, render it first",
        ErrorKind::MissingAnchorOrAliasName => "; within [ ], write a path that has brackets in quotes",
        ErrorKind::PlainScalarStartsWithDashFlowIndicator => "; write \"-\" in quotes",
        ErrorKind::UnknownQuotedScalarEscape => "; a backslash is plain text within single quotes",
        _ => "",
    };
    SyntaxError { message: error.info() + advice, offset }
}

fn refuse<T>(message: impl Into<String>, offset: usize) -> Result<T, SyntaxError> {
    Err(SyntaxError { message: message.into(), offset })
}

/// The nodes of one document. An alias is a second reference to a node, so the tree stays as small as the file.
#[derive(Default)]
struct Tree<'a> {
    nodes: Vec<Node<'a>>,
    anchors: HashMap<usize, usize>,
    open: Vec<OpenNode>,
    repeated_keys: RepeatedKeys,
    budget: usize,
}

struct OpenNode {
    offset: usize,
    anchor: usize,
    is_map: bool,
    children: Vec<usize>,
}

struct Node<'a> {
    offset: usize,
    content: Content<'a>,
}

enum Content<'a> {
    Scalar(Plain, Cow<'a, str>),
    MergeKey,
    List(Vec<usize>),
    Map(Vec<Member<'a>>),
}

#[derive(Clone)]
struct Member<'a> {
    key: Cow<'a, str>,
    offset: usize,
    value: usize,
}

impl<'a> Tree<'a> {
    /// Takes one event, and returns the root once the document is whole.
    fn add(&mut self, event: Event<'a>, offset: usize) -> Result<Option<usize>, SyntaxError> {
        let node = match event {
            Event::Scalar { value, style, anchor_id, tag, .. } => {
                self.insert(scalar_content(value, style, tag.as_deref(), offset)?, offset, anchor_id)
            }
            Event::Alias { anchor_id, .. } => match self.anchors.get(&anchor_id) {
                Some(&node) => node,
                None => {
                    return refuse("an alias may name only a finished anchor of its own document", offset);
                }
            },
            Event::SequenceStart { anchor_id, .. } | Event::MappingStart { anchor_id, .. } => {
                let is_map = matches!(event, Event::MappingStart { .. });
                self.open.push(OpenNode { offset, anchor: anchor_id, is_map, children: Vec::new() });
                return Ok(None);
            }
            Event::SequenceEnd { .. } | Event::MappingEnd { .. } => {
                let Some(OpenNode { offset, anchor, is_map, children }) = self.open.pop() else {
                    return Ok(None);
                };
                let content =
                    if is_map { Content::Map(self.members(&children)?) } else { Content::List(children) };
                self.insert(content, offset, anchor)
            }
            _ => return Ok(None),
        };
        let Some(parent) = self.open.last_mut() else { return Ok(Some(node)) };
        parent.children.push(node);
        Ok(None)
    }

    fn insert(&mut self, content: Content<'a>, offset: usize, anchor: usize) -> usize {
        if anchor != 0 {
            self.anchors.insert(anchor, self.nodes.len());
        }
        self.nodes.push(Node { offset, content });
        self.nodes.len() - 1
    }

    /// Pairs keys with values. As in kubectl, whatever comes later wins over a merged member, and a merge over
    /// what came before it.
    fn members(&mut self, children: &[usize]) -> Result<Vec<Member<'a>>, SyntaxError> {
        let mut members = Vec::with_capacity(children.len() / 2);
        let mut written = HashSet::with_capacity(children.len() / 2);
        let mut may_repeat = false;
        for &[key, value] in children.as_chunks::<2>().0 {
            let Node { offset, content } = &self.nodes[key];
            let offset = *offset;
            let key = match content {
                Content::MergeKey => {
                    self.merge(value, &mut members, offset)?;
                    may_repeat = true;
                    continue;
                }
                Content::Scalar(Plain::Text, text) => text.clone(),
                Content::Scalar(Plain::Bool(value), _) => value.to_string().into(),
                Content::Scalar(Plain::Integer(value), _) => value.to_string().into(),
                Content::Scalar(Plain::Float(value), _) => (*value as f32).to_string().into(),
                _ => return refuse("a key must be text; if this is a template, render it first", offset),
            };
            let is_repeated = !written.insert(key.clone());
            may_repeat |= is_repeated;
            if is_repeated && self.repeated_keys == RepeatedKeys::Refused {
                return refuse(format!("repeated key \"{}\"", printable(&shorten(&key, 64))), offset);
            }
            members.push(Member { key, offset, value });
        }
        if may_repeat {
            written.clear();
            members.reverse();
            members.retain(|member| written.insert(member.key.clone()));
            members.reverse();
        }
        Ok(members)
    }

    fn merge(
        &mut self,
        source: usize,
        members: &mut Vec<Member<'a>>,
        offset: usize,
    ) -> Result<(), SyntaxError> {
        let sources = match &self.nodes[source].content {
            Content::List(items) => items.as_slice(),
            _ => std::slice::from_ref(&source),
        };
        for &source in sources.iter().rev() {
            let Content::Map(merged) = &self.nodes[source].content else {
                return refuse("the merge key << takes a mapping or a list of mappings", offset);
            };
            let cost =
                1 + merged.iter().map(|member| size_of::<Member<'_>>() + member.key.len()).sum::<usize>();
            self.budget = self.budget.checked_sub(cost).ok_or_else(|| too_many_aliases(offset))?;
            members.extend_from_slice(merged);
        }
        Ok(())
    }

    fn finish(&mut self, root: usize) -> Result<Option<Converted>, SyntaxError> {
        let nodes = std::mem::take(&mut self.nodes);
        self.anchors.clear();
        let offset = nodes[root].offset;
        if matches!(nodes[root].content, Content::Scalar(Plain::Null, _)) {
            return Ok(None);
        }
        let mut writer = Writer { nodes: &nodes, json: Vec::new(), origins: Vec::new(), budget: self.budget };
        writer.mark(offset);
        writer.write(root, 0)?;
        self.budget = self.budget.saturating_sub(writer.json.len());
        let json = Document::parse(&writer.json).or_else(|error| refuse(error.fault.to_string(), offset))?;
        Ok(Some(Converted { json: json.into_owned(), origins: Origins::Listed(writer.origins) }))
    }
}

fn too_many_aliases(offset: usize) -> SyntaxError {
    SyntaxError {
        message: format!("aliases expand to more than {} MiB", MAX_ALIAS_EXPANSION_BYTES >> 20),
        offset,
    }
}

fn scalar_content<'a>(
    text: Cow<'a, str>,
    style: ScalarStyle,
    tag: Option<&Tag>,
    offset: usize,
) -> Result<Content<'a>, SyntaxError> {
    let tag = tag.map(|tag| tag.suffix_in_namespace("tag:yaml.org,2002:").unwrap_or_default());
    let plain = match (tag.as_deref(), style) {
        (None | Some("merge"), ScalarStyle::Plain { .. }) if text == "<<" => return Ok(Content::MergeKey),
        (None, ScalarStyle::Plain { .. }) if text.starts_with(NO_BREAK_SPACE) => {
            return refuse("a no-break space stands where YAML needs a plain one", offset);
        }
        (None, ScalarStyle::Plain { .. }) | (Some("int" | "float" | "bool" | "null"), _) => {
            scalar::resolve(&text)
        }
        (Some("binary"), _) => {
            let packed: String = text.split_whitespace().collect();
            let bytes = base64::engine::general_purpose::STANDARD.decode(packed);
            let bytes = bytes.or_else(|_| refuse("!!binary takes base64", offset))?;
            return Ok(Content::Scalar(Plain::Text, String::from_utf8_lossy(&bytes).into_owned().into()));
        }
        _ => Plain::Text,
    };
    Ok(Content::Scalar(plain, text))
}

struct Writer<'t, 'a> {
    nodes: &'t [Node<'a>],
    json: Vec<u8>,
    origins: Vec<(u32, u32)>,
    budget: usize,
}

impl Writer<'_, '_> {
    fn mark(&mut self, origin: usize) {
        self.origins.push((self.json.len() as u32, origin as u32));
    }

    fn write(&mut self, node: usize, depth: usize) -> Result<(), SyntaxError> {
        let Node { offset, content } = &self.nodes[node];
        if self.json.len() > self.budget {
            return Err(too_many_aliases(*offset));
        }
        if depth > MAX_DEPTH {
            return refuse(format!("nesting deeper than {MAX_DEPTH} levels"), *offset);
        }
        match content {
            Content::MergeKey => push_json_string(&mut self.json, "<<"),
            Content::Scalar(Plain::Text, text) => push_json_string(&mut self.json, text),
            Content::Scalar(Plain::Null, _) => self.json.extend(b"null"),
            Content::Scalar(Plain::Bool(value), _) => self.json.extend(value.to_string().bytes()),
            Content::Scalar(Plain::Integer(value), _) => self.json.extend(value.to_string().bytes()),
            Content::Scalar(Plain::Float(value), _) if value.is_finite() => {
                self.json.extend(scalar::go_float(*value).bytes());
            }
            Content::Scalar(Plain::Float(_), _) => {
                return refuse("JSON has no infinity or NaN; quote it", *offset);
            }
            Content::List(items) => {
                self.json.push(b'[');
                for (position, &item) in items.iter().enumerate() {
                    self.json.extend((position > 0).then_some(b','));
                    self.mark(self.nodes[item].offset);
                    with_stack(|| self.write(item, depth + 1))?;
                }
                self.json.push(b']');
            }
            Content::Map(members) => {
                self.json.push(b'{');
                for (position, member) in members.iter().enumerate() {
                    self.json.extend((position > 0).then_some(b','));
                    self.mark(member.offset);
                    push_json_string(&mut self.json, &member.key);
                    self.json.push(b':');
                    with_stack(|| self.write(member.value, depth + 1))?;
                }
                self.json.push(b'}');
            }
        }
        Ok(())
    }
}
