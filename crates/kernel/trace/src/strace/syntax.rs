//! Parses the arguments and the result of a call, as strace prints them.

use std::net::IpAddr;

use super::Names;

const MAX_DEPTH: u32 = 32;

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Node<'a> {
    Number(u64),
    Bytes(Vec<u8>),
    /// A name without a known value, or anything else that cannot be worked out.
    Unknown(&'a str),
    Struct(Vec<Item<'a>>),
    /// An array, a set, or one value behind a pointer.
    List {
        items: Vec<Item<'a>>,
        /// A set of all but these.
        is_inverted: bool,
    },
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Item<'a> {
    /// Empty if it has none.
    pub name: &'a str,
    /// In an array that is printed as `[INDEX]=VALUE`.
    pub index: Option<u64>,
    pub node: Node<'a>,
}

impl<'a> Item<'a> {
    fn named(name: &'a str, node: Node<'a>) -> Self {
        let index = None;
        Self { name, index, node }
    }
}

pub struct Parser<'a> {
    names: Option<&'a Names<'a>>,
    rest: &'a str,
    depth: u32,
    /// Some string or list ended in `...`.
    pub is_cut: bool,
    /// The paths that `-y` printed for the call's own arguments.
    pub labels: Vec<(i32, Vec<u8>)>,
}

fn is_word(c: char) -> bool {
    c.is_ascii_alphanumeric() || c == '_'
}

pub fn number(word: &str) -> Option<u64> {
    match (word.strip_prefix("0x"), word.strip_prefix('0')) {
        (Some(digits), _) => u64::from_str_radix(digits, 16).ok(),
        (_, Some(digits)) if !digits.is_empty() => u64::from_str_radix(digits, 8).ok(),
        _ => word.parse().ok(),
    }
}

/// Undoes C's escapes, up to the first of `ends`. Returns the rest, from that on.
fn unescape<'a>(text: &'a str, ends: &[u8]) -> Option<(Vec<u8>, &'a str)> {
    let (all, mut bytes, mut at) = (text.as_bytes(), Vec::new(), 0);
    let digits = |from: usize, most: usize, radix: u32| {
        let digits = all[from..].iter().take(most);
        let digits = digits.map_while(|it| char::from(*it).to_digit(radix));
        digits.fold((0, from), |(sum, end), digit| {
            (sum * radix + digit, end + 1)
        })
    };
    while !ends.contains(all.get(at)?) {
        let (byte, next) = match (all[at], all.get(at + 1)) {
            (b'\\', Some(b'x')) => digits(at + 2, 2, 16),
            (b'\\', Some(b'0'..=b'7')) => digits(at + 1, 3, 8),
            (b'\\', Some(letter)) => {
                let control = b"tnvfr".iter().position(|it| it == letter);
                (control.map_or((*letter).into(), |it| 9 + it as u32), at + 2)
            }
            (byte, _) => (byte.into(), at + 1),
        };
        bytes.push(byte as u8);
        at = next;
    }
    Some((bytes, text.get(at..)?))
}

impl<'a> Parser<'a> {
    /// Without names, it only checks the form.
    pub fn new(names: Option<&'a Names<'a>>, text: &'a str) -> Self {
        Self {
            names,
            rest: text,
            depth: 0,
            is_cut: false,
            labels: Vec::new(),
        }
    }

    /// Takes what follows the opening bracket, up to the closing one.
    pub fn arguments(&mut self) -> Option<Vec<Item<'a>>> {
        self.items(")")
    }

    /// Takes ` = RESULT`. An error is negative. The inner `None` is a call that never returned.
    pub fn result(&mut self) -> Option<Option<i64>> {
        self.eat("=").then_some(())?;
        let (is_unknown, is_negative) = (self.eat("?"), self.eat("-"));
        let value = match is_unknown {
            true => 0,
            false => number(self.word())? as i64,
        };
        if !is_unknown && !is_negative {
            return Some(Some(value));
        }
        Some(match self.word() {
            restart if restart.starts_with("ERESTART") => Some(-i64::from(libc::EINTR)),
            "" if is_unknown => None,
            "" => Some(value.wrapping_neg()),
            name => Some(-i64::from(
                base::errno::number(name).unwrap_or(libc::EINVAL),
            )),
        })
    }

    fn skip_blanks(&mut self) {
        loop {
            self.rest = self.rest.trim_ascii_start();
            let Some(comment) = self.rest.strip_prefix("/*") else {
                return;
            };
            self.rest = comment.split_once("*/").map_or("", |(_, rest)| rest);
        }
    }

    fn eat(&mut self, sign: &str) -> bool {
        self.skip_blanks();
        let rest = self.rest.strip_prefix(sign);
        self.rest = rest.unwrap_or(self.rest);
        rest.is_some()
    }

    fn word(&mut self) -> &'a str {
        self.skip_blanks();
        let end = self.rest.find(|c| !is_word(c)).unwrap_or(self.rest.len());
        let word;
        (word, self.rest) = self.rest.split_at(end);
        word
    }

    /// The members of a set have only blanks between them.
    fn items(&mut self, close: &str) -> Option<Vec<Item<'a>>> {
        self.depth += 1;
        let mut items = Vec::new();
        while !self.eat(close) {
            if self.eat("...") {
                self.is_cut = true;
            } else if !self.eat(",") && !self.eat("&&") && !self.eat("==") {
                (self.depth <= MAX_DEPTH).then_some(())?;
                items.push(self.item(close == "]")?);
            }
        }
        self.depth -= 1;
        Some(items)
    }

    fn item(&mut self, is_in_list: bool) -> Option<Item<'a>> {
        let length = self.rest.find(|c| !is_word(c) && c != '.')?;
        let (name, rest) = self.rest.split_at(length);
        let value = rest
            .strip_prefix('=')
            .filter(|it| !it.starts_with(['=', '>']));
        self.rest = value.unwrap_or(self.rest);
        let name = value.and(name.rsplit('.').next()).unwrap_or_default();
        let mut item = self.expression(is_in_list)?;
        if let Node::List { items, .. } = &item.node
            && self.rest.starts_with('=')
            && !self.rest.starts_with("=>")
        {
            self.rest = &self.rest[1..];
            let index = items.first().map(|it| it.node.number());
            item = self.expression(false)?;
            item.index = index;
        }
        // What the call has made of the value, or its other name.
        while self.eat("=>") || self.eat("or ") {
            let other = self.expression(false)?;
            if matches!(item.node, Node::Unknown(_)) {
                item = other;
            }
        }
        if !name.is_empty() {
            item.name = name;
        }
        Some(item)
    }

    fn expression(&mut self, is_in_list: bool) -> Option<Item<'a>> {
        let mut item = self.product(is_in_list)?;
        while self.eat("|") || self.eat("+") {
            let other = self.product(false)?.node;
            item.node = match (item.node, other) {
                (Node::Number(a), Node::Number(b)) => Node::Number(a | b),
                // One flag more or less still leaves a call that is worth having.
                (Node::Unknown(_), known) | (known, _) => {
                    self.is_cut = true;
                    known
                }
            };
        }
        Some(item)
    }

    fn product(&mut self, is_in_list: bool) -> Option<Item<'a>> {
        let mut item = self.term(is_in_list)?;
        loop {
            let shifts = self.eat("<<");
            if !shifts && !self.eat("*") {
                return Some(item);
            }
            item.node = match (item.node, self.term(false)?.node) {
                (Node::Number(a), Node::Number(b)) if shifts => Node::Number(a << (b % 64)),
                (Node::Number(a), Node::Number(b)) => Node::Number(a.wrapping_mul(b)),
                (unknown @ Node::Unknown(_), _) | (_, unknown) => unknown,
            };
        }
    }

    fn term(&mut self, is_in_list: bool) -> Option<Item<'a>> {
        let is_inverted = self.eat("~");
        let node = if self.eat("{") {
            Node::Struct(self.items("}")?)
        } else if self.eat("[") {
            let items = self.items("]")?;
            Node::List { items, is_inverted }
        } else if self.eat("\"") {
            Node::Bytes(self.string()?)
        } else if self.eat("@\"") {
            Node::Bytes([vec![0], self.string()?].concat())
        } else if self.eat("&") {
            Node::Unknown(self.word())
        } else if let Some(bytes) = self.hardware_address() {
            Node::Bytes(bytes)
        } else {
            let is_negative = self.eat("-");
            let word = Some(self.word()).filter(|it| !it.is_empty())?;
            if let Some(rest) = self.rest.strip_prefix('(') {
                self.rest = rest;
                return Some(function(word, &self.items(")")?));
            }
            let value = number(word).or_else(|| self.constant(word, is_in_list));
            let value = value.map(|it| if is_negative { it.wrapping_neg() } else { it });
            let value = value.map(|it| if is_inverted { !it } else { it });
            self.label(value)?;
            value.map_or(Node::Unknown(word), Node::Number)
        };
        Some(Item::named("", node))
    }

    fn constant(&self, name: &str, is_in_list: bool) -> Option<u64> {
        let names = self.names?;
        // A set of signals leaves out the start of their names.
        let signal = is_in_list.then(|| names.constant(&format!("SIG{name}")));
        signal.flatten().or_else(|| names.constant(name))
    }

    fn string(&mut self) -> Option<Vec<u8>> {
        let (bytes, rest) = unescape(self.rest, b"\"")?;
        self.rest = rest[1..].strip_prefix("...").unwrap_or(&rest[1..]);
        self.is_cut |= rest[1..].starts_with("...");
        Some(bytes)
    }

    /// Such as `00:1b:44:11:3a:b7`.
    fn hardware_address(&mut self) -> Option<Vec<u8>> {
        (self.rest.as_bytes().get(2) == Some(&b':')).then_some(())?;
        let end = (self.rest).find(|c: char| c != ':' && !c.is_ascii_hexdigit())?;
        let (digits, rest) = self.rest.split_at(end);
        self.rest = rest;
        let bytes = digits.split(':').map(|it| u8::from_str_radix(it, 16));
        Some(bytes.flatten().collect())
    }

    /// Takes what `-y` or `-Y` has printed after a number.
    fn label(&mut self, number: Option<u64>) -> Option<()> {
        let Some(label) = (self.rest.strip_prefix('<')).filter(|it| !it.starts_with('<')) else {
            return Some(());
        };
        let mut rest = label;
        if label.starts_with('/') || label.starts_with("\\x2f") {
            let path;
            (path, rest) = unescape(label, b"<>")?;
            let number = number.filter(|_| self.depth == 1);
            self.labels.extend(number.map(|it| (it as i32, path)));
        }
        // A device's numbers are in angle brackets again, and a socket's ends in square ones.
        let (mut angles, mut squares) = (1, 0);
        while angles > 0 {
            rest = unescape(rest, b"<>[]\"")?.1;
            match rest.as_bytes()[0] {
                b'"' => rest = unescape(&rest[1..], b"\"")?.1,
                b'[' => squares += 1,
                b']' => squares -= 1,
                b'<' if squares == 0 => angles += 1,
                b'>' if squares == 0 => angles -= 1,
                _ => {}
            }
            rest = &rest[1..];
        }
        self.rest = rest.strip_prefix("(deleted)").unwrap_or(rest);
        Some(())
    }
}

impl Node<'_> {
    /// Zero if it is none.
    pub fn number(&self) -> u64 {
        match self {
            Self::Number(value) => *value,
            _ => 0,
        }
    }
}

/// Works out the macros and functions in which strace shows values.
fn function<'a>(name: &'a str, args: &[Item<'a>]) -> Item<'a> {
    let [a, b, c, d] = [0, 1, 2, 3].map(|at| args.get(at).map_or(0, |it| it.node.number()));
    let text = args.iter().find_map(|it| match &it.node {
        Node::Bytes(bytes) => str::from_utf8(bytes).ok(),
        _ => None,
    });
    let filter = |values: [u64; 4]| {
        let fields = ["code", "k", "jt", "jf"].into_iter().zip(values);
        Node::Struct(Vec::from_iter(
            fields.map(|(name, it)| Item::named(name, Node::Number(it))),
        ))
    };
    let node = match (name, text.and_then(|it| it.parse().ok())) {
        ("inet_addr" | "inet_pton", Some(address)) => {
            let bytes = match address {
                IpAddr::V4(address) => address.octets().into(),
                IpAddr::V6(address) => address.octets().into(),
            };
            let field = match args.get(2).map(|it| &it.node) {
                Some(Node::Unknown(field)) => field,
                _ => "",
            };
            return Item::named(field, Node::Bytes(bytes));
        }
        ("htons", _) => Node::Number((a as u16).swap_bytes().into()),
        ("htonl", _) => Node::Number((a as u32).swap_bytes().into()),
        ("htobe64", _) => Node::Number(a.swap_bytes()),
        // A guest has only the loopback device for sure.
        ("if_nametoindex", _) => Node::Number(1),
        ("makedev", _) => Node::Number(libc::makedev(a as u32, b as u32)),
        ("_IOC", _) => Node::Number(a << 30 | d << 16 | b << 8 | c),
        ("KERNEL_VERSION", _) => Node::Number(a << 16 | b << 8 | c),
        ("QCMD", _) => Node::Number(a << 8 | b),
        ("IOPRIO_PRIO_VALUE", _) => Node::Number(a << 13 | b),
        ("BPF_STMT" | "BPF_JUMP", _) => filter([a, b, c, d]),
        _ => Node::Unknown(name),
    };
    Item::named("", node)
}
