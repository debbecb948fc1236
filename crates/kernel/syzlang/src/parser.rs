//! Parses a description line by line, so that one mistake does not hide the next.

use rustc_hash::FxHashSet;

use crate::ast::{Atom, Body, Call, Decl, Expr, File, MAX_NESTING, MAX_TERMS, Member, Record};
use crate::directives::{c_expression, path};
use crate::errors::{Checked, MAX_MISTAKES, Mistake, Span};
use crate::lexer::{self, Line, Token};
use crate::{Abi, Operator};

const MAX_NAME_BYTES: usize = 200;
const MAX_STRING_BYTES: usize = 4096;
const MAX_PARAMS: usize = 32;

/// Returns the declarations that parsed, and adds the rest to `mistakes`.
pub(crate) fn parse<'a>(index: usize, text: &'a str, mistakes: &mut Vec<Mistake>) -> File<'a> {
    let mut parser = Parser {
        file: File::default(),
        state: State::Top,
    };
    let limit = mistakes.len() + MAX_MISTAKES;
    for (start, text) in lexer::lines(text) {
        let mut line = Line::new(index, start, text);
        if line.token == Token::End {
            continue;
        }
        if let Err(mistake) = parser.line(&mut line) {
            mistakes.push(mistake);
            if matches!(parser.state, State::Top) && text.ends_with(['{', '[']) {
                parser.state = State::Skipping;
            }
        }
        if mistakes.len() >= limit {
            return parser.file;
        }
    }
    if let State::Open(decl) = parser.state {
        let Decl { name, span, .. } = *decl;
        let mistake = span.mistake(format!("`{name}` is never closed"));
        mistakes.push(mistake.help("end it with `}` or `]` on a line of its own"));
    }
    parser.file
}

enum State<'a> {
    Top,
    /// Among the fields of a struct or union.
    Open(Box<Decl<'a>>),
    /// Among the fields of one whose first line was wrong.
    Skipping,
}

struct Parser<'a> {
    file: File<'a>,
    state: State<'a>,
}

impl<'a> Parser<'a> {
    fn line(&mut self, line: &mut Line<'a>) -> Checked<()> {
        let closes = matches!(line.token, Token::Mark('}' | ']'));
        match &mut self.state {
            State::Top => self.statement(line),
            State::Open(decl) if !closes => {
                let mut member = member(line)?;
                if line.eat('(') {
                    member.attributes = list(line, ')', field_attribute)?;
                }
                if let Body::Record(record) = &mut decl.body {
                    record.members.push(member);
                }
                line.finish()
            }
            _ if closes => self.close(line),
            _ => Ok(()),
        }
    }

    fn close(&mut self, line: &mut Line<'a>) -> Checked<()> {
        let State::Open(mut decl) = std::mem::replace(&mut self.state, State::Top) else {
            return Ok(());
        };
        if let Body::Record(record) = &mut decl.body {
            line.expect(if record.union { ']' } else { '}' })?;
            if line.eat('[') {
                record.attributes = list(line, ']', expr)?;
            }
            distinct(&record.members)?;
        }
        self.file.decls.push(*decl);
        line.finish()
    }

    fn statement(&mut self, line: &mut Line<'a>) -> Checked<()> {
        let rest = line.rest;
        let (first, first_span) = line.name("a declaration")?;
        let is_keyword = !matches!(line.token, Token::Mark('(' | '=' | '{' | '['));
        match first {
            "include" if is_keyword => self.file.includes.push(path(rest, line.span)?),
            "incdir" if is_keyword => self.file.incdirs.push(path(rest, line.span)?.path),
            "meta" if is_keyword => self.meta(line)?,
            "define" if is_keyword => {
                let rest = line.rest;
                let name = line.name("the name of a constant")?;
                self.declare(
                    name,
                    Vec::new(),
                    Body::Define(c_expression(rest, line.span)?),
                )?;
            }
            "resource" if is_keyword => {
                let name = line.name("the name of a resource")?;
                line.expect('[')?;
                let base = expr(line)?;
                line.expect(']')?;
                let special = if line.eat(':') {
                    values(line)?
                } else {
                    Vec::new()
                };
                line.finish()?;
                self.declare(name, Vec::new(), Body::Resource { base, special })?;
            }
            "type" if is_keyword => {
                let name = line.name("the name of a type")?;
                let mut params = Vec::new();
                if !opens_record(line) && line.eat('[') {
                    params = list(line, ']', |line| Ok(line.name("a parameter")?.0))?;
                }
                let body = if opens_record(line) {
                    record(line)
                } else {
                    Body::Alias(expr(line)?)
                };
                line.finish()?;
                self.declare(name, params, body)?;
            }
            _ => {
                let body = if line.eat('(') {
                    Body::Call(call(line)?)
                } else if line.eat('=') {
                    Body::Flags(values(line)?)
                } else if matches!(line.token, Token::Mark('{' | '[')) {
                    record(line)
                } else {
                    return line.expected("`(`, `=`, `{` or `[`");
                };
                line.finish()?;
                self.declare((first, first_span), Vec::new(), body)?;
            }
        }
        Ok(())
    }

    fn declare(
        &mut self,
        (name, span): (&'a str, Span),
        params: Vec<&'a str>,
        body: Body<'a>,
    ) -> Checked<()> {
        short(name, span)?;
        if params.len() > MAX_PARAMS {
            return Err(span.mistake(format!("a template takes at most {MAX_PARAMS} parameters")));
        }
        if let Some(at) = (0..params.len()).find(|&at| params[..at].contains(&params[at])) {
            return Err(span.mistake(format!("two parameters are named `{}`", params[at])));
        }
        let decl = Decl {
            name,
            span,
            params,
            body,
        };
        match decl.body {
            Body::Record(_) => self.state = State::Open(Box::new(decl)),
            _ => self.file.decls.push(decl),
        }
        Ok(())
    }

    fn meta(&mut self, line: &mut Line<'a>) -> Checked<()> {
        let meta = expr(line)?;
        match meta.name() {
            Some("arches") => {
                let lists = |abi: Abi| {
                    let name = Atom::Text(abi.name().as_bytes().into());
                    meta.args.iter().any(|arch| arch.head == name)
                };
                let names = meta.args.iter().filter_map(|arch| match &arch.head {
                    Atom::Text(name) => Some(name.escape_ascii().to_string()),
                    _ => None,
                });
                // Each call of the file gets a copy.
                let mut names = Vec::from_iter(names).join(", ");
                names.truncate(MAX_NAME_BYTES);
                self.file.foreign = (!lists(Abi::Amd64)).then_some(names);
                self.file.no_twins = !lists(Abi::I386);
            }
            Some("automatic") => self.file.automatic = true,
            Some("noextract") => {}
            _ => {
                let expected = "expected `arches[...]`, `automatic` or `noextract`";
                return Err(meta.span.mistake(expected));
            }
        }
        line.finish()
    }
}

fn short(name: &str, span: Span) -> Checked<()> {
    if name.len() > MAX_NAME_BYTES {
        return Err(span.mistake(format!("a name has at most {MAX_NAME_BYTES} characters")));
    }
    Ok(())
}

fn opens_record(line: &Line<'_>) -> bool {
    let mut ahead = line.clone();
    ahead.eat('{') || (ahead.eat('[') && ahead.token == Token::End)
}

fn record<'a>(line: &mut Line<'a>) -> Body<'a> {
    let union = line.token == Token::Mark('[');
    line.advance();
    Body::Record(Record {
        union,
        members: Vec::new(),
        attributes: Vec::new(),
    })
}

fn call<'a>(line: &mut Line<'a>) -> Checked<Call<'a>> {
    let args = if line.eat(')') {
        Vec::new()
    } else {
        list(line, ')', member)?
    };
    distinct(&args)?;
    let returns = matches!(line.token, Token::Name(_))
        .then(|| expr(line))
        .transpose()?;
    let attributes = if line.eat('(') {
        list(line, ')', expr)?
    } else {
        Vec::new()
    };
    Ok(Call {
        args,
        returns,
        attributes,
    })
}

fn member<'a>(line: &mut Line<'a>) -> Checked<Member<'a>> {
    let (name, span) = line.name("a name and its type")?;
    short(name, span)?;
    Ok(Member {
        name,
        span,
        ty: expr(line)?,
        attributes: Vec::new(),
    })
}

fn distinct(members: &[Member<'_>]) -> Checked<()> {
    let mut seen = FxHashSet::default();
    match members.iter().find(|member| !seen.insert(member.name)) {
        Some(twin) => Err(twin
            .span
            .mistake(format!("the name `{}` is used twice", twin.name))),
        None => Ok(()),
    }
}

fn field_attribute<'a>(line: &mut Line<'a>) -> Checked<Expr<'a>> {
    if line.token != Token::Name("if") {
        return expr(line);
    }
    let mut attribute = atom(line)?;
    line.expect('[')?;
    attribute.args.push(condition(line, 0, 0)?);
    line.expect(']')?;
    Ok(attribute)
}

/// An expression whose operators are of this level or tighter, inside `depth` parentheses.
fn condition<'a>(line: &mut Line<'a>, level: usize, depth: usize) -> Checked<Expr<'a>> {
    let Some(&operators) = Operator::LEVELS.get(level) else {
        if depth >= MAX_NESTING || !line.eat('(') {
            return nested_expr(line, depth + 1);
        }
        let inner = condition(line, 0, depth + 1)?;
        return line.expect(')').map(|()| inner);
    };
    let mut left = condition(line, level + 1, depth)?;
    while let Some(operator) = operators.iter().find(|it| line.eat_sign(it.sign())) {
        let right = condition(line, level + 1, depth)?;
        let mut both = Expr::bare(left.span, Atom::Name(operator.sign()));
        both.span.end = line.consumed;
        both.args = vec![left, right];
        left = bounded(both)?;
    }
    Ok(left)
}

fn list<'a, T>(
    line: &mut Line<'a>,
    close: char,
    mut item: impl FnMut(&mut Line<'a>) -> Checked<T>,
) -> Checked<Vec<T>> {
    let mut items = vec![item(line)?];
    while line.eat(',') && line.token != Token::Mark(close) {
        items.push(item(line)?);
    }
    if line.eat(close) {
        Ok(items)
    } else {
        line.expected(&format!("`,` or `{close}`"))
    }
}

fn values<'a>(line: &mut Line<'a>) -> Checked<Vec<Expr<'a>>> {
    let mut values = vec![atom(line)?];
    while line.eat(',') {
        values.push(atom(line)?);
    }
    Ok(values)
}

fn expr<'a>(line: &mut Line<'a>) -> Checked<Expr<'a>> {
    bounded(nested_expr(line, 0)?)
}

fn bounded(expr: Expr<'_>) -> Checked<Expr<'_>> {
    if expr.terms() > MAX_TERMS {
        let mistake = expr
            .span
            .mistake(format!("this type has more than {MAX_TERMS} terms"));
        return Err(mistake.help("move part of it into a struct"));
    }
    Ok(expr)
}

fn nested_expr<'a>(line: &mut Line<'a>, depth: usize) -> Checked<Expr<'a>> {
    if depth > MAX_NESTING {
        return Err(line
            .span
            .mistake(format!("brackets nest more than {MAX_NESTING} deep")));
    }
    let mut expr = atom(line)?;
    // A range may also be written with a dash, as in `vma[2-4]`.
    while line.eat(':') || (matches!(expr.head, Atom::Number(_)) && line.eat('-')) {
        expr.colons.push(atom(line)?);
    }
    if line.eat('[') {
        expr.args = list(line, ']', |line| nested_expr(line, depth + 1))?;
    }
    expr.span.end = line.consumed;
    Ok(expr)
}

fn atom<'a>(line: &mut Line<'a>) -> Checked<Expr<'a>> {
    let start = line.span.start;
    let negative = line.eat('-');
    let span = Span { start, ..line.span };
    let head = match line.token {
        Token::Digits(digits) => {
            let value = lexer::number(digits).filter(|&value| !negative || value <= 1 << 63);
            let value = value.ok_or_else(|| span.mistake("this is not a 64-bit number"))?;
            Atom::Number(if negative {
                value.wrapping_neg()
            } else {
                value
            })
        }
        _ if negative => return line.expected("a number"),
        Token::Name(name) => short(name, span).map(|()| Atom::Name(name))?,
        Token::Char(c) => Atom::Number(c.into()),
        Token::Quoted(text) => string(text.into(), span)?,
        Token::Backticked(text) => {
            let bytes = hex(text).ok_or_else(|| span.mistake("expected pairs of hex digits"))?;
            string(bytes, span)?
        }
        _ => return line.expected("a type or a value"),
    };
    line.advance();
    Ok(Expr::bare(span, head))
}

fn string<'a>(bytes: Vec<u8>, span: Span) -> Checked<Atom<'a>> {
    if bytes.len() > MAX_STRING_BYTES {
        return Err(span.mistake(format!("a string has at most {MAX_STRING_BYTES} bytes")));
    }
    Ok(Atom::Text(bytes.into()))
}

fn hex(text: &str) -> Option<Vec<u8>> {
    let digit = |byte: &u8| char::from(*byte).to_digit(16).map(|digit| digit as u8);
    let byte = |pair: &[u8]| Some(digit(pair.first()?)? << 4 | digit(pair.get(1)?)?);
    text.as_bytes().chunks(2).map(byte).collect()
}
