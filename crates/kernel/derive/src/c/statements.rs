//! Parses the body of a function.

use super::lexer::is_name;
use super::parser::Parser;
use super::{Expr, Stmt, Variable};

impl<'a> Parser<'_, 'a> {
    pub(super) fn body(mut self, parameters: &[Variable<'a>]) -> &'a [Stmt<'a>] {
        self.locals.extend(parameters.iter().map(|it| it.name));
        self.branch().unwrap_or_default()
    }

    /// One statement, or those in braces.
    pub(super) fn branch(&mut self) -> Option<&'a [Stmt<'a>]> {
        let mut all = Vec::new();
        if !self.eat("{") {
            self.nested(|this| this.statement(&mut all))?;
            return Some(self.keep_all(&all));
        }
        while !self.ends("}") {
            let start = self.at;
            if self.nested(|this| this.statement(&mut all)).is_none() {
                self.at = start;
                self.skip();
                self.skip_to(&[";", "{", "}"]);
            }
        }
        Some(self.keep_all(&all))
    }

    /// An expression that may be left out, and the token after it.
    fn expression_before(&mut self, end: &str) -> Option<Expr<'a>> {
        if self.eat(end) {
            return Some(Expr::Unknown);
        }
        let expr = self.expression()?;
        self.expect(end).map(|()| expr)
    }

    fn condition(&mut self) -> Option<Expr<'a>> {
        self.expect("(")?;
        self.expression_before(")")
    }

    fn statement(&mut self, all: &mut Vec<Stmt<'a>>) -> Option<()> {
        if self.peek() == "{" {
            all.push(Stmt::Block(self.branch()?));
            return Some(());
        }
        if self.is_type(0) {
            return self.local_declaration(all);
        }
        let statement = match self.take() {
            ";" => return Some(()),
            "if" => {
                let (condition, yes) = (self.condition()?, self.branch()?);
                let no = if self.eat("else") {
                    self.branch()?
                } else {
                    &[]
                };
                Stmt::If(condition, yes, no)
            }
            "while" => {
                let condition = self.condition()?;
                Stmt::Loop(self.keep([Expr::Unknown, condition]), self.branch()?)
            }
            "do" => {
                let body = self.branch()?;
                self.expect("while")?;
                let condition = self.condition()?;
                self.eat(";");
                match condition {
                    Expr::Number(0) if !body.iter().any(may_break) => Stmt::Block(body),
                    _ => Stmt::Loop(self.keep([condition, Expr::Unknown]), body),
                }
            }
            "for" => {
                self.expect("(")?;
                self.nested(|this| this.statement(all))?;
                let condition = self.expression_before(";")?;
                let step = self.expression_before(")")?;
                Stmt::Loop(self.keep([step, condition]), self.branch()?)
            }
            "switch" => Stmt::Switch(self.condition()?, self.branch()?),
            "case" => {
                let first = self.assignment()?;
                let last = if self.eat("...") {
                    self.assignment()?
                } else {
                    first
                };
                self.expect(":")?;
                Stmt::Case(self.keep([first, last]))
            }
            "default" => self.expect(":").map(|()| Stmt::Default)?,
            "break" | "continue" => self.expect(";").map(|()| Stmt::Break)?,
            "goto" => {
                let label = self.name()?;
                self.expect(";").map(|()| Stmt::Goto(label))?
            }
            "return" => Stmt::Return(self.expression_before(";")?),
            label if is_name(label) && self.eat(":") => Stmt::Label(label),
            _ => {
                self.at -= 1;
                match self.expression()? {
                    expr if self.eat(";") => Stmt::Expr(expr),
                    // A macro such as `list_for_each_entry`.
                    call @ Expr::Call(..) => {
                        Stmt::Loop(self.keep([call, Expr::Unknown]), self.branch()?)
                    }
                    _ => return None,
                }
            }
        };
        all.push(statement);
        Some(())
    }
}

fn may_break(statement: &Stmt<'_>) -> bool {
    match statement {
        Stmt::Break => true,
        Stmt::Block(inner) => inner.iter().any(may_break),
        Stmt::If(_, yes, no) => yes.iter().chain(*no).any(may_break),
        _ => false,
    }
}
