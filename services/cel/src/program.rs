//! Compiled expressions, and what they may refer to.

use std::fmt;
use std::ops::Range;

use crate::environment::Dialect;
use crate::fields::{FieldRead, Origins};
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
    /// Whatever type it has.
    Any,
    /// `Object`, for [`Evaluation::run_mutation`](crate::Evaluation::run_mutation).
    ApplyConfiguration,
    /// `list(JSONPatch)`, for [`Evaluation::run_mutation`](crate::Evaluation::run_mutation).
    JsonPatch,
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
    /// It calls `resource.Get`, `resource.List` or `resource.ToGVR`.
    pub resources: bool,
    /// It calls `time.now`.
    pub clock: bool,
}

impl std::ops::BitOr for Reads {
    type Output = Self;

    fn bitor(self, other: Self) -> Self {
        Self {
            namespace_object: self.namespace_object | other.namespace_object,
            managed_fields: self.managed_fields | other.managed_fields,
            authorizer: self.authorizer | other.authorizer,
            user_info: self.user_info | other.user_info,
            resources: self.resources | other.resources,
            clock: self.clock | other.clock,
        }
    }
}

/// The other objects that an expression may ask for, and so the rights that it needs.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Lookups {
    /// Those whose API version and resource are written in the policy, each once.
    pub constant: Vec<Lookup>,
    /// Whether there are more, whose API version or resource is known only at run time.
    pub computed: bool,
}

/// A call of `resource.Get` or `resource.List`.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct Lookup {
    /// Such as `apps/v1`.
    pub api_version: String,
    /// Such as `deployments`.
    pub resource: String,
    /// `None` unless it is written in the policy too.
    pub namespace: Option<String>,
    /// Whether it is plainly the namespace of the request, which a writer cannot make another.
    pub is_in_request_namespace: bool,
    /// That of the object to get, or empty.
    pub name: String,
    /// What is done with it.
    pub verb: LookupVerb,
}

/// The verb of a [`Lookup`].
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
#[allow(missing_docs, reason = "named after the verbs of RBAC")]
pub enum LookupVerb {
    Get,
    List,
}

/// An expression, checked and ready to run.
pub struct Program {
    pub(crate) root: Node,
    pub(crate) reads: Reads,
    pub(crate) lookups: Lookups,
    pub(crate) fields: Vec<FieldRead>,
    pub(crate) expect: Expect,
    pub(crate) dialect: Dialect,
}

impl Program {
    /// What the expression itself names, leaving aside its variables.
    pub fn reads(&self) -> Reads {
        self.reads
    }

    /// The other objects that the expression itself asks for, leaving aside its variables.
    pub fn lookups(&self) -> &Lookups {
        &self.lookups
    }

    /// Each selection in its text that surely reads a field of `object` or `oldObject`, parents first.
    pub fn fields(&self) -> &[FieldRead] {
        &self.fields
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
    pub(crate) origins: Origins,
}

impl Variable {
    /// Stands in for a variable that did not compile, so that its readers can still be checked.
    pub fn broken(name: &str) -> Self {
        let program = Program {
            root: Node::Scalar(crate::val::Val::Null),
            reads: Reads::default(),
            lookups: Lookups::default(),
            fields: Vec::new(),
            expect: Expect::Any,
            dialect: Dialect::Kubernetes,
        };
        Self { name: name.to_owned(), program, declared: Type::Dyn, origins: None }
    }

    /// The variable's expression.
    pub fn program(&self) -> &Program {
        &self.program
    }
}
