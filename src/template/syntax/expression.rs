//! Rewrites minijinja's expressions into ops. Each leaves one value on the stack.

use minijinja::Value;
use minijinja::machinery::{Instruction, ast};

use super::lower::Lowering;
use super::range_of;
use crate::base::{Kind, TextRange, Value as Data};
use crate::template::op::{Argument, Op, Signature};
use crate::template::python::{self, Operator};

/// What is known of an expression before it runs.
pub(super) struct Shape {
    /// The whole expression. minijinja's own spans often start at the last operator.
    pub(super) range: TextRange,
    /// A guide for [`python::to_data`].
    pub(super) data: Data,
    /// Whether Jinja2 would fold it into text while compiling.
    pub(super) is_constant: bool,
}

impl Lowering<'_, '_> {
    pub(super) fn expression(&mut self, expr: &ast::Expr) -> Shape {
        let own = range_of(expr.span());
        if let Some((data, range)) = self.literal_data(expr) {
            return self.literal(data, range);
        }
        match expr {
            ast::Expr::Const(constant) => {
                self.code.add(Instruction::LoadConst(constant.value.clone()));
                self.computed(own, true)
            }
            ast::Expr::Var(variable) => self.variable(variable.id, own),
            ast::Expr::List(list) => self.sequence(&list.items, own, Op::List),
            ast::Expr::Tuple(tuple) => self.sequence(&tuple.items, own, Op::Tuple),
            ast::Expr::Map(map) => self.dict(map, own),
            ast::Expr::GetAttr(it) => {
                self.apply(Op::Attribute(self.written(it.name).into()), &[Some(&it.expr)], own)
            }
            ast::Expr::GetItem(it) => {
                self.apply(Op::Item, &[Some(&it.expr), Some(&it.subscript_expr)], own)
            }
            ast::Expr::Slice(it) => {
                let (start, stop, step) = (it.start.as_ref(), it.stop.as_ref(), it.step.as_ref());
                self.apply(Op::Slice, &[Some(&it.expr), start, stop, step], own)
            }
            ast::Expr::UnaryOp(unary) => self.unary(unary, own),
            ast::Expr::BinOp(binary) => self.binary(binary, own),
            ast::Expr::Compare(chain) => self.chain(chain, own),
            ast::Expr::IfExpr(choice) => self.choice(choice, own),
            ast::Expr::Filter(it) => {
                self.filter(it.name, it.expr.as_ref(), &it.args, own, Op::Filter)
            }
            ast::Expr::Test(it) => self.filter(it.name, Some(&it.expr), &it.args, own, Op::Test),
            ast::Expr::Call(call) => self.call(call, false),
        }
    }

    /// `has_caller` says that the `caller` argument is on the stack already.
    pub(super) fn call(&mut self, call: &ast::Spanned<ast::Call>, has_caller: bool) -> Shape {
        let own = range_of(call.span());
        let (callee, method) = match &call.expr {
            ast::Expr::GetAttr(it) => (&it.expr, Some(self.written(it.name).into())),
            callee => (callee, None),
        };
        let name = if let ast::Expr::Var(variable) = callee { variable.id } else { "" };
        if let ("loop", None, [ast::CallArg::Pos(items)], false) =
            (name, &method, &call.args[..], has_caller)
        {
            return self.recurse(items, own);
        }
        let first = self.expression(callee).range;
        let range = self.extend(first, own);
        let (signature, _) = self.arguments(&call.args, (name == "config").then_some(range));
        let operands = 1 + call.args.len() + usize::from(has_caller);
        self.op(Op::Call { method, signature, has_caller }, operands, range);
        self.computed(range, false)
    }

    fn literal(&mut self, data: Data, range: TextRange) -> Shape {
        match data.kind {
            // Each evaluation must give a container of its own.
            Kind::List(_) | Kind::Map(_) => self.op(Op::Literal(data.clone()), 0, range),
            _ => _ = self.code.add(Instruction::LoadConst(python::from_data(&data))),
        }
        Shape { range, data, is_constant: true }
    }

    fn variable(&mut self, name: &str, range: TextRange) -> Shape {
        let name = self.written(name);
        self.reads.push(name);
        self.code.add(Instruction::Lookup(name));
        let mut shape = self.computed(range, false);
        if let Some(literal) = self.constants.get(name) {
            shape.data = python::variable_guide(literal, shape.data.span);
        }
        shape
    }

    fn sequence(&mut self, items: &[ast::Expr], range: TextRange, op: fn(Data) -> Op) -> Shape {
        let items: Vec<Shape> = items.iter().map(|item| self.expression(item)).collect();
        let is_constant = items.iter().all(|item| item.is_constant);
        let range = items.iter().fold(range, |range, item| range.cover(item.range));
        let data = Data::list(items.into_iter().map(|item| item.data)).at(self.span(range));
        self.op(op(data.clone()), data.items().len(), range);
        Shape { range, data, is_constant }
    }

    fn dict(&mut self, map: &ast::Map, range: TextRange) -> Shape {
        let mut is_constant = true;
        let entries = map.keys.iter().zip(&map.values).map(|(key, value)| {
            let (key, value) = (self.expression(key), self.expression(value));
            is_constant &= key.is_constant && value.is_constant;
            (key.data, value.data)
        });
        let data = Data::map(entries).at(self.span(range));
        self.op(Op::Dict(data.clone()), 2 * map.keys.len(), range);
        Shape { range, data, is_constant }
    }

    /// An op that begins with its first operand. An absent operand is none.
    fn apply(&mut self, op: Op, operands: &[Option<&ast::Expr>], own: TextRange) -> Shape {
        let (mut range, mut is_constant) = (None, true);
        for operand in operands {
            let Some(operand) = operand else {
                self.code.add(Instruction::LoadConst(Value::from(())));
                continue;
            };
            let shape = self.expression(operand);
            range.get_or_insert_with(|| self.extend(shape.range, own));
            is_constant &= shape.is_constant;
        }
        let range = range.unwrap_or(own);
        self.op(op, operands.len(), range);
        self.computed(range, is_constant)
    }

    fn unary(&mut self, unary: &ast::UnaryOp, own: TextRange) -> Shape {
        let operand = self.expression(&unary.expr);
        // `not in` and `is not` are nodes too, and start with their operand.
        let is_infix = range_of(unary.expr.span()) == own;
        let range = if is_infix { operand.range } else { own.cover(operand.range) };
        let op = if matches!(unary.op, ast::UnaryOpKind::Not) { Op::Not } else { Op::Negate };
        self.op(op, 1, range);
        self.computed(range, operand.is_constant)
    }

    fn binary(&mut self, binary: &ast::BinOp, own: TextRange) -> Shape {
        use ast::BinOpKind as Kind;
        let operator = match binary.op {
            Kind::ScAnd | Kind::ScOr => return self.short_circuit(binary, own),
            Kind::Eq => Operator::Eq,
            Kind::Ne => Operator::Ne,
            Kind::Lt => Operator::Lt,
            Kind::Lte => Operator::Le,
            Kind::Gt => Operator::Gt,
            Kind::Gte => Operator::Ge,
            Kind::In => Operator::In,
            Kind::Add => Operator::Add,
            Kind::Sub => Operator::Sub,
            Kind::Mul => Operator::Mul,
            Kind::Div => Operator::Div,
            Kind::FloorDiv => Operator::FloorDiv,
            Kind::Rem => Operator::Rem,
            Kind::Pow => Operator::Pow,
            Kind::Concat => Operator::Concat,
        };
        self.apply(Op::Binary(operator), &[Some(&binary.left), Some(&binary.right)], own)
    }

    /// An unknown value is false, so it ends `and` by itself, and has to be made to end `or`.
    fn short_circuit(&mut self, binary: &ast::BinOp, own: TextRange) -> Shape {
        let left = self.expression(&binary.left);
        self.code.add(Instruction::DupTop);
        if matches!(binary.op, ast::BinOpKind::ScOr) {
            self.op(Op::Not, 1, left.range);
        }
        self.code.start_if();
        self.code.add(Instruction::DiscardTop);
        let right = self.expression(&binary.right);
        self.code.end_if();
        self.computed(self.extend(left.range, own), left.is_constant && right.is_constant)
    }

    /// `a < b < c` evaluates `b` once, and `c` only if it must.
    fn chain(&mut self, chain: &ast::Compare, own: TextRange) -> Shape {
        use ast::CompareOpKind as Kind;
        const MIDDLE: &str = "<";
        let first = self.expression(&chain.expr);
        let (range, mut is_constant) = (self.extend(first.range, own), first.is_constant);
        self.code.start_sc_bool();
        for (index, link) in chain.ops.iter().enumerate() {
            if index > 0 {
                self.code.sc_bool(true);
                self.code.add(Instruction::Lookup(MIDDLE));
            }
            is_constant &= self.expression(&link.expr).is_constant;
            self.code.add(Instruction::DupTop);
            self.code.add(Instruction::StoreLocal(MIDDLE));
            let operator = match link.op {
                Kind::Eq => Operator::Eq,
                Kind::Ne => Operator::Ne,
                Kind::Lt => Operator::Lt,
                Kind::Lte => Operator::Le,
                Kind::Gt => Operator::Gt,
                Kind::Gte => Operator::Ge,
                Kind::In | Kind::NotIn => Operator::In,
            };
            self.op(Op::Binary(operator), 2, range);
            if matches!(link.op, Kind::NotIn) {
                self.op(Op::Not, 1, range);
            }
        }
        self.code.end_sc_bool();
        self.computed(range, is_constant)
    }

    /// With an unknown test, the result is that unknown value.
    fn choice(&mut self, choice: &ast::IfExpr, own: TextRange) -> Shape {
        let test = self.expression(&choice.test_expr);
        self.code.add(Instruction::DupTop);
        self.code.start_if();
        self.code.add(Instruction::DiscardTop);
        let first = self.expression(&choice.true_expr);
        self.code.start_else();
        self.op(Op::Not, 1, test.range);
        self.code.add(Instruction::DupTop);
        self.code.start_if();
        self.code.add(Instruction::DiscardTop);
        let mut is_constant = test.is_constant && first.is_constant;
        match &choice.false_expr {
            Some(otherwise) => is_constant &= self.expression(otherwise).is_constant,
            None => _ = self.code.add(Instruction::LoadConst(python::undefined("else", false))),
        }
        self.code.end_if();
        self.code.end_if();
        self.computed(self.extend(first.range, own), is_constant)
    }

    /// A filter or a test. In a block's filter, the subject is on the stack already.
    fn filter(
        &mut self,
        name: &str,
        subject: Option<&ast::Expr>,
        arguments: &[ast::CallArg],
        own: TextRange,
        op: fn(Box<str>, Signature) -> Op,
    ) -> Shape {
        let subject = subject.map(|subject| self.expression(subject));
        let range = subject.as_ref().map_or(own, |subject| self.extend(subject.range, own));
        let (signature, is_constant) = self.arguments(arguments, None);
        self.op(op(self.written(name).into(), signature), 1 + arguments.len(), range);
        let is_constant = is_constant && subject.is_some_and(|it| it.is_constant);
        self.computed(range, is_constant && !name.starts_with("as_"))
    }

    /// Also says whether all are constant. A call at `guided` keeps the shapes of its arguments.
    fn arguments(
        &mut self,
        arguments: &[ast::CallArg],
        guided: Option<TextRange>,
    ) -> (Signature, bool) {
        let (mut kinds, mut guide, mut is_constant) = (Vec::new(), Vec::new(), true);
        for (index, argument) in arguments.iter().enumerate() {
            let (kind, value) = match argument {
                ast::CallArg::Pos(value) => (Argument::Positional, value),
                ast::CallArg::Kwarg(name, value) => {
                    (Argument::Named(self.written(name).into()), value)
                }
                ast::CallArg::PosSplat(value) => (Argument::Spread, value),
                ast::CallArg::KwargSplat(value) => (Argument::SpreadNamed, value),
            };
            let shape = self.expression(value);
            is_constant &= shape.is_constant;
            if guided.is_some() {
                let key = match argument {
                    ast::CallArg::Kwarg(name, _) => {
                        Data::from(self.written(name)).at(self.span(self.range_of_name(name)))
                    }
                    _ => Data::from(index as i64),
                };
                guide.push((key, shape.data));
            }
            kinds.push(kind);
        }
        let guide = guided.map(|range| Data::map(guide).at(self.span(range)));
        (Signature { arguments: kinds.into(), guide }, is_constant)
    }

    /// `loop(items)` in a recursive loop, which only minijinja itself can call.
    fn recurse(&mut self, items: &ast::Expr, range: TextRange) -> Shape {
        self.expression(items);
        self.op(Op::Iterate, 1, range);
        self.effect(Op::BeginCapture, 0, range);
        self.code.add(Instruction::CallFunction("loop", Some(1)));
        self.code.add(Instruction::DiscardTop);
        self.op(Op::EndCapture, 0, range);
        self.computed(range, false)
    }

    /// From the `first` operand of an expression, with its parentheses, to the end of `own`.
    fn extend(&self, first: TextRange, own: TextRange) -> TextRange {
        let text = self.text;
        let end = own.end().max(first.end());
        let (mut before, mut after) = (&text[..first.start()], &text[first.end()..end]);
        while let (Some(outer_before), Some(outer_after)) =
            (before.trim_end().strip_suffix('('), after.trim_start().strip_prefix(')'))
        {
            (before, after) = (outer_before, outer_after);
        }
        TextRange::new(before.len(), end)
    }

    fn computed(&self, range: TextRange, is_constant: bool) -> Shape {
        Shape { range, data: Data::new(Kind::Unknown, self.span(range)), is_constant }
    }
}
