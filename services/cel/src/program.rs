//! Compiled expressions, and what they may refer to.

use std::fmt;
use std::ops::Range;

use crate::compile::compile;
use crate::tree::Node;
use crate::types::Type;

/// The names that an expression may use beside `object`, `oldObject`, `request` and `namespaceObject`.
#[derive(Debug, Clone, Copy, Default)]
pub struct Scope<'a> {
    /// Whether `params` is declared.
    pub params: bool,
    /// Whether `authorizer` is declared.
    pub authorizer: bool,
    /// The members of `variables`, if that is declared. An evaluation's list must start with these.
    pub variables: Option<&'a [Variable]>,
}

/// The type that an expression must have.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[allow(missing_docs, reason = "named after the types")]
pub enum Expect {
    Bool,
    String,
    StringOrNull,
}

/// Why the API server would refuse an expression.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("{message}")]
pub struct CompileError {
    /// What is wrong.
    pub message: String,
    /// Where, in bytes of the expression.
    pub range: Range<usize>,
}

/// What is worth sending along with a request, because an expression names it.
///
/// This only saves a round trip: an evaluation notices each read when it happens.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct Reads {
    /// It names `namespaceObject`.
    pub namespace_object: bool,
    /// It names `managedFields`.
    pub managed_fields: bool,
    /// It names `authorizer`.
    pub authorizer: bool,
    /// It names `userInfo`.
    pub user_info: bool,
}

impl std::ops::BitOr for Reads {
    type Output = Self;

    fn bitor(self, other: Self) -> Self {
        Self {
            namespace_object: self.namespace_object | other.namespace_object,
            managed_fields: self.managed_fields | other.managed_fields,
            authorizer: self.authorizer | other.authorizer,
            user_info: self.user_info | other.user_info,
        }
    }
}

/// An expression, checked and ready to run.
pub struct Program {
    pub(crate) root: Node,
    pub(crate) reads: Reads,
}

impl Program {
    /// Compiles an expression, and refuses what the API server refuses when a policy is created.
    pub fn compile(text: &str, scope: Scope<'_>, expect: Expect) -> Result<Self, CompileError> {
        let (program, found) = compile(text, scope)?;
        let wanted = match (expect, &found) {
            (Expect::Bool, Type::Bool)
            | (Expect::String | Expect::StringOrNull, Type::String)
            | (Expect::StringOrNull, Type::Null) => return Ok(program),
            (Expect::Bool, _) => "bool",
            (Expect::String, _) => "string",
            (Expect::StringOrNull, _) => "string or null",
        };
        let advice = match (expect, &found) {
            (Expect::Bool, Type::Dyn) => ": compare it, as in `== true`",
            (_, Type::Dyn) => ": convert it with `string()`",
            _ => "",
        };
        let message = format!("must evaluate to {wanted} but got {found}{advice}");
        Err(CompileError { message, range: 0..text.len() })
    }

    /// What the expression itself names, leaving aside its variables.
    pub fn reads(&self) -> Reads {
        self.reads
    }
}

impl fmt::Debug for Program {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_struct("Program").field("reads", &self.reads).finish_non_exhaustive()
    }
}

/// A member of `variables`: an expression that runs when it is first read.
#[derive(Debug)]
pub struct Variable {
    pub(crate) name: String,
    pub(crate) program: Program,
    pub(crate) declared: Type,
}

impl Variable {
    /// Compiles a variable's expression, which may have any type.
    pub fn compile(name: &str, text: &str, scope: Scope<'_>) -> Result<Self, CompileError> {
        let (program, found) = compile(text, scope)?;
        Ok(Self { name: name.to_owned(), program, declared: found.as_variable() })
    }

    /// Stands in for a variable that did not compile, so that its readers can still be checked.
    pub fn broken(name: &str) -> Self {
        let program = Program { root: Node::Scalar(crate::val::Val::Null), reads: Reads::default() };
        Self { name: name.to_owned(), program, declared: Type::Dyn }
    }

    /// What the variable's expression names.
    pub fn reads(&self) -> Reads {
        self.program.reads
    }
}
