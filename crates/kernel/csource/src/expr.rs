//! Expressions, and how they are broken into lines.

const WIDTH: usize = 100;
const TAB: usize = 8;

pub struct Expr {
    /// The text before the items, or the whole text if there are none.
    open: String,
    items: Vec<Expr>,
    separator: &'static str,
    close: &'static str,
    style: Style,
    /// Its width if it is written on one line.
    length: usize,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Style {
    /// Items follow one another, and go on in an indented line.
    Run,
    /// Each item has a line, between those of the braces.
    Lines,
    /// Items fill the lines between those of the braces.
    Fill,
}

impl Expr {
    fn new(open: String, items: Vec<Self>, marks: [&'static str; 2], style: Style) -> Self {
        let [separator, close] = marks;
        let gaps = items.len().saturating_sub(1) * (separator.len() + 1);
        let inner: usize = items.iter().map(|item| item.length).sum();
        Self {
            length: open.len() + inner + gaps + close.len(),
            open,
            items,
            separator,
            close,
            style,
        }
    }

    pub fn atom(text: impl Into<String>) -> Self {
        Self::new(text.into(), Vec::new(), ["", ""], Style::Run)
    }

    pub fn apply(function: &str, arguments: Vec<Self>) -> Self {
        Self::new(format!("{function}("), arguments, [",", ")"], Style::Run)
    }

    /// `separator` starts with a space.
    pub fn chain(separator: &'static str, items: Vec<Self>) -> Self {
        Self::new(String::new(), items, [separator, ""], Style::Run)
    }

    pub fn braces(items: Vec<Self>) -> Self {
        let is_short = |item: &Self| item.items.is_empty() && !item.open.contains('=');
        let style = match items.iter().all(is_short) {
            true => Style::Fill,
            false => Style::Lines,
        };
        Self::new("{".into(), items, [",", "}"], style)
    }

    /// Adjacent string literals, which C joins.
    pub fn strings(pieces: Vec<Self>) -> Self {
        Self::new("{".into(), pieces, ["", "}"], Style::Lines)
    }

    pub fn with_prefix(mut self, prefix: &str) -> Self {
        self.open.insert_str(0, prefix);
        self.length += prefix.len();
        self
    }

    pub fn has_braces(&self) -> bool {
        self.style != Style::Run
    }

    /// As a line or several, the last of which ends in `end`.
    pub fn lines(&self, indent: usize, end: &str) -> String {
        let mut out = Output::default();
        out.indent(indent);
        self.write(&mut out, indent, end.len());
        out.text + end + "\n"
    }

    /// The width of its first line if it is broken at its first braces. `None` if it has none.
    fn head(&self) -> Option<usize> {
        let mut length = self.open.len();
        if self.has_braces() {
            return Some(length);
        }
        self.items.iter().find_map(|item| {
            let head = item.head().map(|head| length + head);
            length += item.length + self.separator.len() + 1;
            head
        })
    }

    /// `reserved` characters will follow on its last line.
    fn write(&self, out: &mut Output, indent: usize, reserved: usize) {
        let broken = !self.items.is_empty() && !out.has_room(self.length + reserved);
        let is_block = broken && self.has_braces();
        out.push(&self.open);
        let mut inner = indent;
        for (index, item) in self.items.iter().enumerate() {
            let is_last = index + 1 == self.items.len();
            let reserved = match is_last && !is_block {
                true => reserved + self.close.len(),
                false => self.separator.len(),
            };
            let fits = |length: usize| out.has_room(1 + length);
            let stays = match self.style {
                _ if !broken => true,
                Style::Lines => false,
                Style::Fill => index > 0 && fits(item.length + reserved),
                Style::Run => {
                    let fits_below = (indent + 1) * TAB + item.length + reserved <= WIDTH;
                    let is_whole_below = fits_below && !is_last;
                    index == 0
                        || fits(item.length + reserved)
                        || (!is_whole_below && item.head().is_some_and(fits))
                }
            };
            if !stays {
                inner = indent + 1;
                out.push("\n");
                out.indent(inner);
            } else if index > 0 {
                out.push(" ");
            }
            item.write(out, inner, reserved);
            if !is_last || is_block {
                out.push(self.separator);
            }
        }
        if is_block {
            out.push("\n");
            out.indent(indent);
        }
        out.push(self.close);
    }
}

#[derive(Default)]
struct Output {
    text: String,
    column: usize,
}

impl Output {
    fn push(&mut self, text: &str) {
        self.text.push_str(text);
        self.column += text.len();
    }

    /// At the start of a line.
    fn indent(&mut self, tabs: usize) {
        self.text.extend(std::iter::repeat_n('\t', tabs));
        self.column = tabs * TAB;
    }

    fn has_room(&self, length: usize) -> bool {
        self.column + length <= WIDTH
    }
}
