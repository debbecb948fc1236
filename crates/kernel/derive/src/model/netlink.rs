//! Netlink requests and their attributes.

use serde::{Deserialize, Serialize};

use super::Type;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Family {
    pub version: u8,
    /// The bytes of its own header, between the generic one and the attributes.
    pub header_size: u32,
    /// That header, where its type is known.
    pub header: Option<Type>,
    /// Whether it exists only in the first network namespace, as it does without `.netnsok`.
    pub first_namespace_only: bool,
    pub commands: Vec<Command>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Command {
    pub number: u8,
    /// The enumerator's name, for comments. Calls are named by number, which every source knows.
    pub name: Option<String>,
    pub does: bool,
    pub dumps: bool,
    /// A key of [`Model::policies`](super::Model::policies).
    pub policy: Option<String>,
    pub dump_policy: Option<String>,
}

/// A message of another protocol than generic netlink.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Request {
    pub protocol: u8,
    pub message_type: u16,
    /// Such as `RTM_NEWNEXTHOP`.
    pub name: String,
    pub header: Option<Type>,
    pub policy: Option<String>,
    pub does: bool,
    pub dumps: bool,
    /// It goes between `NFNL_MSG_BATCH_BEGIN` and `NFNL_MSG_BATCH_END`.
    pub batched: bool,
}

/// Something that a request selects by name, and that has attributes of its own.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Kind {
    pub class: KindClass,
    /// As in `IFLA_INFO_KIND`, `TCA_KIND`, `TCA_ACT_KIND` or `NFTA_EXPR_NAME`.
    pub name: String,
    pub policy: Option<String>,
    /// The struct that stands in place of attributes, as in the options of some disciplines.
    pub options: Option<Type>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum KindClass {
    Link,
    Qdisc,
    Filter,
    Action,
    NftExpression,
    /// `IFLA_INFO_SLAVE_DATA`.
    LinkPort,
    /// `TCA_OPTIONS` of `RTM_NEWTCLASS`.
    Class,
    /// `NFTA_OBJ_DATA`. The name is the type, in decimal.
    NftObject,
    /// `IPSET_ATTR_DATA` of a request that creates a set.
    IpSet,
    /// `IPSET_ATTR_DATA` of one that adds, deletes or tests an entry.
    IpSetEntry,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Policy {
    pub attributes: Vec<Attribute>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Attribute {
    pub number: u16,
    /// The enumerator's name, if known.
    pub name: Option<String>,
    pub payload: Payload,
    /// The handler refuses a request without it.
    pub required: bool,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Payload {
    Flag,
    Value(Type),
    /// From `min` to `max` bytes.
    Binary {
        min: u32,
        max: Option<u32>,
    },
    /// Text of at most `max` characters.
    Text {
        max: Option<u32>,
    },
    /// Attributes of this policy, or of an unknown one.
    Nested(Option<String>),
    /// A list of nests, each with attributes of this policy.
    NestedArray(Option<String>),
}
