//! Parses expressions and initializers.

use super::lexer::{is_name, number, unquoted};
use super::parser::Parser;
use super::{Expr, Key};

fn precedence(operator: &str) -> Option<u8> {
    Some(match operator {
        "||" => 1,
        "&&" => 2,
        "|" => 3,
        "^" => 4,
        "&" => 5,
        "==" | "!=" => 6,
        "<" | "<=" | ">" | ">=" => 7,
        "<<" | ">>" => 8,
        "+" | "-" => 9,
        "*" | "/" | "%" => 10,
        _ => return None,
    })
}

impl<'a> Parser<'_, 'a> {
    pub(super) fn expression(&mut self) -> Option<Expr<'a>> {
        let mut left = self.assignment()?;
        while self.eat(",") {
            let right = self.assignment()?;
            left = Expr::Binary(",", self.keep(left), self.keep(right));
        }
        Some(left)
    }

    pub(super) fn constant(&mut self) -> Option<i64> {
        let expr = self.assignment()?;
        self.program.constant(&expr, self.scope)
    }

    pub(super) fn assignment(&mut self) -> Option<Expr<'a>> {
        self.nested(|this| {
            let left = this.operations(1)?;
            if this.eat("?") {
                let yes = match this.peek() {
                    ":" => left,
                    _ => this.expression()?,
                };
                this.expect(":")?;
                let no = this.assignment()?;
                return Some(Expr::Choice(this.keep([left, yes, no])));
            }
            let Some(operator) = this.peek().strip_suffix('=') else {
                return Some(left);
            };
            this.take();
            let (left, mut right) = (this.keep(left), this.assignment()?);
            if !operator.is_empty() {
                right = Expr::Binary(operator, left, this.keep(right));
            }
            Some(Expr::Assign(left, this.keep(right)))
        })
    }

    fn operations(&mut self, lowest: u8) -> Option<Expr<'a>> {
        let mut left = self.operand()?;
        while let Some(level) = precedence(self.peek()).filter(|&level| level >= lowest) {
            let operator = self.take();
            let right = self.operations(level + 1)?;
            left = Expr::Binary(operator, self.keep(left), self.keep(right));
        }
        Some(left)
    }

    fn inner_operand(&mut self) -> Option<&'a Expr<'a>> {
        let inner = self.nested(Self::operand)?;
        Some(self.keep(inner))
    }

    fn operand(&mut self) -> Option<Expr<'a>> {
        let mut expr = match self.take() {
            operator @ ("-" | "+" | "~" | "!" | "*" | "&") => {
                return Some(Expr::Unary(operator, self.inner_operand()?));
            }
            "++" | "--" => return Some(Expr::Step(self.inner_operand()?)),
            "sizeof" if self.peek() == "(" && self.is_type(1) => {
                self.take();
                let ty = self.type_name()?;
                self.expect(")")?;
                Expr::SizeOf(self.keep(Expr::Type(ty)))
            }
            "sizeof" => return Some(Expr::SizeOf(self.inner_operand()?)),
            "(" if self.peek() == "{" => {
                let block = self.branch()?;
                self.expect(")")?;
                Expr::Block(block)
            }
            "(" if self.is_type(0) => {
                let ty = self.type_name()?;
                self.expect(")")?;
                return Some(Expr::Cast(ty, self.inner_operand()?));
            }
            "(" => {
                let inner = self.expression()?;
                self.expect(")")?;
                inner
            }
            "{" => self.list()?,
            token if token.starts_with('"') => {
                let mut text = unquoted(token);
                while self.peek().starts_with('"') {
                    text += &unquoted(self.take());
                }
                Expr::Text(self.program.arena.alloc_str(&text))
            }
            token if is_name(token) => Expr::Name(token),
            token => Expr::Number(number(token)?),
        };
        loop {
            expr = match self.take() {
                "(" => Expr::Call(self.keep(expr), self.arguments()),
                "[" => {
                    let index = self.expression()?;
                    self.expect("]")?;
                    Expr::Index(self.keep(expr), self.keep(index))
                }
                "." | "->" => Expr::Member(self.keep(expr), self.name()?),
                "++" | "--" => Expr::Step(self.keep(expr)),
                _ => {
                    self.at -= 1;
                    return Some(expr);
                }
            };
        }
    }

    /// One item of a list. If it makes no sense, the others still do.
    fn item(&mut self, bracket: &str) -> Expr<'a> {
        let start = self.at;
        let item = match self.is_type(0) {
            true => self.type_name().map(Expr::Type),
            false => self.assignment(),
        };
        let item = item.filter(|_| self.peek() == "," || self.peek() == bracket);
        if item.is_none() {
            self.at = start;
            self.skip_to(&[",", bracket]);
        }
        self.eat(",");
        item.unwrap_or(Expr::Unknown)
    }

    fn arguments(&mut self) -> &'a [Expr<'a>] {
        let mut all = Vec::new();
        while !self.ends(")") {
            all.push(self.item(")"));
        }
        self.keep_all(&all)
    }

    fn list(&mut self) -> Option<Expr<'a>> {
        let (mut items, mut next) = (Vec::new(), 0i64);
        while !self.ends("}") {
            let mut keys = Vec::new();
            while matches!(self.peek(), "." | "[") {
                keys.push(self.key()?);
            }
            self.eat("=");
            if keys.is_empty() {
                keys.push(Some(Key::Position(next, None)));
            }
            let item = self.item("}");
            let Some(keys) = keys.into_iter().collect::<Option<Vec<_>>>() else {
                continue;
            };
            if let Key::Position(at, _) = keys[0] {
                next = at.wrapping_add(1);
            }
            self.place(&mut items, &keys, item);
        }
        Some(Expr::List(self.keep_all(&items)))
    }

    /// The inner `None` is a position that has no known value.
    fn key(&mut self) -> Option<Option<Key<'a>>> {
        if self.take() == "." {
            return Some(Some(Key::Member(self.name()?)));
        }
        let index = self.assignment()?;
        self.skip_to(&["]"]);
        self.take();
        let position = self.program.constant(&index, self.scope);
        Some(position.map(|at| Key::Position(at, index.first_name())))
    }

    /// Turns `.a.b = 1, .a.c = 2` into `.a = { .b = 1, .c = 2 }`.
    fn place(&self, items: &mut Vec<(Key<'a>, Expr<'a>)>, keys: &[Key<'a>], item: Expr<'a>) {
        if keys.len() == 1 {
            return items.push((keys[0], item));
        }
        let earlier = items.iter().position(|(key, _)| *key == keys[0]);
        let mut inner = match earlier.map(|at| items.remove(at)) {
            Some((_, Expr::List(inner))) => inner.to_vec(),
            _ => Vec::new(),
        };
        self.place(&mut inner, &keys[1..], item);
        items.push((keys[0], Expr::List(self.keep_all(&inner))));
    }
}
