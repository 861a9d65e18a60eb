//! The calls of Kyverno's environment that are no plain functions: macros, lookups, and those that are refused.

use cel::IdedExpr;
use cel::common::ast::{CallExpr, Expr};

use super::{Compiled, Compiler, Local, Typed};
use crate::host::Input;
use crate::program::{Lookup, LookupVerb};
use crate::tree::{Element, HostFunction, Key, Node, Root};
use crate::types::{Type, names};

impl<'c> Compiler<'c> {
    /// Compiles a call if it is one of these.
    pub(super) fn kyverno_call(&mut self, at: &IdedExpr, call: &'c CallExpr) -> Compiled<Option<Typed>> {
        let (name, arguments) = (call.func_name.as_str(), &call.args[..]);
        let namespace = match call.target.as_deref().map(|target| &target.expr) {
            None => "",
            Some(Expr::Ident(namespace)) => namespace.as_str(),
            Some(_) => return Ok(None),
        };
        let is_shadowed = self.locals.iter().any(|local| local.name == namespace);
        if let Some(reason) = refusal(namespace, name).filter(|_| !is_shadowed || namespace == "image") {
            let dot = if namespace.is_empty() { "" } else { "." };
            return Err(self.error(at, format!("{namespace}{dot}{name} is not supported: {reason}")));
        }
        Ok(Some(match (namespace, name, arguments) {
            ("cel", "bind", [variable, value, body]) => self.bind(variable, value, body)?,
            ("math", "least" | "greatest", [_, ..]) => self.extreme(at, name, arguments)?,
            ("time", "now", []) => {
                self.reads.clock = true;
                (Node::Ask(HostFunction::Now, Box::new([])), Type::TIMESTAMP)
            }
            ("resource", "Get" | "get", _) => self.lookup(at, LookupVerb::Get, arguments)?,
            ("resource", "List" | "list", _) => self.lookup(at, LookupVerb::List, arguments)?,
            ("resource", "ToGVR" | "toGVR", [_, _]) => {
                self.reads.resources = true;
                let nodes = arguments.iter().map(|argument| self.typed(argument, &Type::String));
                (Node::Ask(HostFunction::ToGvr, nodes.collect::<Compiled<_>>()?), Type::Named(names::GVR))
            }
            _ => return Ok(None),
        }))
    }

    fn bind(&mut self, variable: &'c IdedExpr, value: &'c IdedExpr, body: &'c IdedExpr) -> Compiled {
        let (value, declared) = self.expression(value)?;
        self.locals.push(Local { name: self.variable_name(variable)?, declared, is_bound: true });
        let (body, produced) = self.expression(body)?;
        self.locals.pop();
        Ok((Node::Bind(Box::new([value, body])), produced))
    }

    /// `math.least` and `math.greatest` take one list, or any count of numbers.
    fn extreme(&mut self, at: &IdedExpr, name: &str, arguments: &'c [IdedExpr]) -> Compiled {
        let (mut items, mut joined) = (Vec::new(), None);
        for argument in arguments {
            let (value, found) = self.expression(argument)?;
            joined = Some(self.unifier.join(joined, &found));
            items.push(Element { value, optional: false });
        }
        let found = joined.unwrap_or(Type::Dyn);
        let (operand, found) = match items.len() {
            1 => (items.remove(0).value, found),
            _ => (Node::List(items.into()), Type::list(found)),
        };
        let resolved = self.resolve(at, &format!("math.{name}"), false, &[found])?;
        Ok((self.plain_call(at, &resolved, vec![operand])?, resolved.result))
    }

    fn lookup(&mut self, at: &IdedExpr, verb: LookupVerb, arguments: &'c [IdedExpr]) -> Compiled {
        let operands = arguments.iter().map(|argument| self.expression(argument));
        let (mut nodes, types): (Vec<_>, Vec<_>) = operands.collect::<Compiled<_>>()?;
        let own_namespace = self.environment.namespace;
        let namespace: &[Type] = if own_namespace.is_some() { &[] } else { &[Type::String] };
        let (function, endings) = match verb {
            LookupVerb::Get => (HostFunction::Get, vec![vec![Type::String]]),
            LookupVerb::List => {
                (HostFunction::List, vec![vec![], vec![Type::map(Type::String, Type::String)]])
            }
        };
        let start =
            [vec![Type::String, Type::String], vec![Type::Named(names::GVR)]].into_iter().find(|start| {
                endings.iter().any(|ending| {
                    let wanted = [start.as_slice(), namespace, ending.as_slice()].concat();
                    wanted.len() == types.len() && self.unifier.apply(&wanted, &Type::Dyn, &types).is_some()
                })
            });
        let Some(start) = start else {
            let namespace = if own_namespace.is_some() { "" } else { ", namespace" };
            let ending = if verb == LookupVerb::Get { ", name" } else { "[, labels]" };
            return Err(
                self.error(at, format!("resource.{verb:?} takes (apiVersion, resource{namespace}{ending})"))
            );
        };
        let namespace =
            own_namespace.map_or_else(|| nodes.remove(start.len()), |own| Node::String(own.into()));
        nodes.insert(0, namespace);
        self.reads.resources = true;
        match (self.constant_text(&nodes[1]), nodes.get(2).and_then(|node| self.constant_text(node))) {
            (_, Some(resource)) if resource.contains('/') => {
                return Err(self.error(at, "a subresource cannot be looked up: read the object that has it"));
            }
            (Some(api_version), Some(resource)) => {
                let namespace = self.constant_text(&nodes[0]);
                let name = nodes
                    .get(3)
                    .filter(|_| verb == LookupVerb::Get)
                    .and_then(|node| self.constant_text(node));
                let is_in_request_namespace = self.is_request_namespace(&nodes[0]);
                let lookup = Lookup {
                    api_version,
                    resource,
                    namespace,
                    is_in_request_namespace,
                    name: name.unwrap_or_default(),
                    verb,
                };
                if !self.lookups.constant.contains(&lookup) {
                    self.lookups.constant.push(lookup);
                }
            }
            _ => self.lookups.computed = true,
        }
        Ok((Node::Ask(function, nodes.into()), Type::Dyn))
    }

    /// The node, or the expression of the variable that it is.
    fn resolved<'n>(&'n self, node: &'n Node) -> &'n Node {
        let Node::Path(path) = node else { return node };
        let variable = match path.root {
            Root::Variable { index, .. } if path.steps.is_empty() => {
                self.scope.variables.and_then(|all| all.get(index))
            }
            _ => None,
        };
        variable.map_or(node, |variable| &variable.program.root)
    }

    fn is_request_namespace(&self, node: &Node) -> bool {
        match self.resolved(node) {
            Node::Or { operands, .. } => self.is_request_namespace(&operands[0]),
            Node::Path(path) => {
                let names =
                    path.steps.iter().map(|step| if let Key::Field(name) = &step.key { name } else { "" });
                matches!(
                    (&path.root, &Vec::from_iter(names)[..]),
                    (
                        Root::Input(Input::Request),
                        ["namespace"] | ["object" | "oldObject", "metadata", "namespace"]
                    ) | (Root::Input(Input::Object | Input::OldObject), ["metadata", "namespace"])
                        | (Root::Input(Input::NamespaceObject), ["metadata", "name"])
                )
            }
            _ => false,
        }
    }

    /// A literal string, or a variable that is one.
    fn constant_text(&self, node: &Node) -> Option<String> {
        if let Node::String(text) = self.resolved(node) { Some(text.to_string()) } else { None }
    }
}

/// Why a function of Kyverno's is left out.
fn refusal(namespace: &str, name: &str) -> Option<&'static str> {
    Some(match (namespace, name) {
        ("http", _) => "a policy cannot call other servers",
        ("image", "GetMetadata" | "getMetadata") => "a policy cannot call an image registry",
        ("globalContext", _) => "there is no global context; read objects with resource.Get or resource.List",
        ("resource", "Post" | "post") | ("generator", _) => "a policy cannot create objects",
        ("" | "random", "random") => "a request must get the same answer each time that it is tried",
        _ => return None,
    })
}
