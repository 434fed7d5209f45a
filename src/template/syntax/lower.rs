//! Rewrites minijinja's statements on their way into its code generator. Each leaves the stack as it
//! found it.

use std::mem;

use minijinja::Value;
use minijinja::machinery::{CodeGenerator, Instruction, ast};
use rustc_hash::FxHashMap;

use super::prepare::Prepared;
use super::{Bodies, Body, Origin, Parameter, literal, range_of};
use crate::base::{Code, Diagnostic, Span, TextRange, Value as Data};
use crate::template::op::{self, Op, Site};

pub(super) struct Lowering<'s, 'p> {
    pub(super) text: &'s str,
    origin: Origin,
    prepared: &'p Prepared,
    pub(super) code: CodeGenerator<'s>,
    /// The variables that the current body reads.
    pub(super) reads: Vec<&'s str>,
    /// The literal that each variable was last set to, for the spans of `config()`.
    pub(super) constants: FxHashMap<&'s str, Data>,
    /// What `break` and `continue` have to leave, inside the current loop.
    nested: Vec<Nested>,
    bodies: Bodies<'s>,
}

#[derive(Clone, Copy)]
enum Nested {
    Frame,
    Capture,
}

type Lowered<T = ()> = Result<T, Diagnostic>;

impl<'s, 'p> Lowering<'s, 'p> {
    pub(super) fn new(text: &'s str, prepared: &'p Prepared, origin: Origin) -> Self {
        Lowering {
            text,
            origin,
            prepared,
            code: CodeGenerator::new("", ""),
            reads: Vec::new(),
            constants: FxHashMap::default(),
            nested: Vec::new(),
            bodies: Vec::new(),
        }
    }

    pub(super) fn program(mut self, tree: &ast::Stmt, is_macro: bool) -> Lowered<Bodies<'s>> {
        let ast::Stmt::Template(template) = tree else { unreachable!("the root is a template") };
        match &template.children[..] {
            [ast::Stmt::Macro(it)] if is_macro => self.body(&it.args, &it.defaults, &it.body)?,
            statements => self.body(&[], &[], statements)?,
        };
        Ok(self.bodies)
    }

    /// Applies `op` to the top `operands` of the stack, and leaves its result there.
    pub(super) fn op(&mut self, op: Op, operands: usize, range: TextRange) {
        let site = Site { op, span: self.span(range) };
        self.code.add(Instruction::LoadConst(Value::from_object(site)));
        let count = u16::try_from(operands + 1).ok();
        if count.is_none() {
            self.code.add(Instruction::LoadConst((operands + 1).into()));
        }
        self.code.add(Instruction::ApplyFilter(op::FILTER, count, 0));
    }

    pub(super) fn span(&self, range: TextRange) -> Span {
        self.origin.span(range)
    }

    /// The expression as data, with its range, if it is a literal with nothing to compute.
    pub(super) fn literal_data(&self, expr: &ast::Expr) -> Option<(Data, TextRange)> {
        let range = range_of(expr.span());
        let scalar = || {
            let (data, end) = literal::jinja(self.text, range.start(), self.origin)?;
            Some((data, TextRange::new(range.start(), end)))
        };
        // The reader may see more or less of a number than the parser does: `1-2`, `- 1`.
        let number = || scalar().filter(|(_, read)| *read == range);
        match expr {
            ast::Expr::List(_) | ast::Expr::Map(_) => {
                Some((self.prepared.literals.get(&range.start())?.clone(), range))
            }
            ast::Expr::Const(constant) if constant.value.as_str().is_some() => scalar(),
            ast::Expr::Const(_) => number(),
            ast::Expr::UnaryOp(unary)
                if matches!(
                    (&unary.op, &unary.expr),
                    (ast::UnaryOpKind::Neg, ast::Expr::Const(_))
                ) =>
            {
                number()
            }
            _ => None,
        }
    }

    /// A name of the patched text, as it was written.
    pub(super) fn written(&self, name: &str) -> &'s str {
        &self.text[self.range_of_name(name)]
    }

    pub(super) fn range_of_name(&self, name: &str) -> TextRange {
        TextRange::at(name.as_ptr().addr() - self.prepared.text.as_ptr().addr(), name.len())
    }

    /// Adds a body, and gives the variables that it reads.
    fn body(
        &mut self,
        names: &[ast::Expr],
        defaults: &[ast::Expr],
        statements: &[ast::Stmt],
    ) -> Lowered<Vec<&'s str>> {
        let outer_code = mem::replace(&mut self.code, CodeGenerator::new("", ""));
        let outer_reads = mem::take(&mut self.reads);
        let mut parameters = Vec::with_capacity(names.len());
        for (index, name) in names.iter().enumerate() {
            let name = &self.text[range_of(name.span())];
            let default = (index + defaults.len()).checked_sub(names.len()).map(|it| &defaults[it]);
            if let Some(default) = default {
                self.code.add(Instruction::Lookup(name));
                self.code.add(Instruction::IsUndefined);
                self.code.start_if();
                self.expression(default);
                self.code.add(Instruction::StoreLocal(name));
                self.code.end_if();
            }
            parameters.push(Parameter { name: name.into(), has_default: default.is_some() });
        }
        self.statements(statements)?;
        let reads = mem::replace(&mut self.reads, outer_reads);
        let takes = |name| reads.contains(&name) && parameters.iter().all(|it| &*it.name != name);
        self.bodies.push(Body {
            instructions: mem::replace(&mut self.code, outer_code).finish().0,
            takes_varargs: takes("varargs"),
            takes_kwargs: takes("kwargs"),
            takes_caller: takes("caller"),
            parameters,
        });
        Ok(reads)
    }

    fn statements(&mut self, statements: &[ast::Stmt]) -> Lowered {
        statements.iter().try_for_each(|statement| self.statement(statement))
    }

    fn statement(&mut self, statement: &ast::Stmt) -> Lowered {
        match statement {
            ast::Stmt::EmitRaw(raw) => self.text(range_of(raw.span())),
            ast::Stmt::EmitExpr(emit) => self.emit(emit),
            ast::Stmt::IfCond(branch) => {
                self.expression(&branch.expr);
                self.code.start_if();
                self.statements(&branch.true_body)?;
                if !branch.false_body.is_empty() {
                    self.code.start_else();
                    self.statements(&branch.false_body)?;
                }
                self.code.end_if();
            }
            ast::Stmt::ForLoop(each) => self.for_loop(each)?,
            ast::Stmt::Set(set) => {
                let shape = self.expression(&set.expr);
                self.assign(&set.target);
                if let ast::Expr::Var(variable) = &set.target {
                    self.constants.insert(self.written(variable.id), shape.data);
                }
            }
            ast::Stmt::SetBlock(set) => {
                self.capture(&set.body, range_of(set.target.span()))?;
                set.filter.iter().for_each(|filter| _ = self.expression(filter));
                self.assign(&set.target);
            }
            ast::Stmt::FilterBlock(block) => {
                let range = range_of(block.filter_span);
                self.capture(&block.body, range)?;
                self.expression(&block.filter);
                self.effect(Op::Emit { is_constant: true }, 1, range_of(block.span()));
            }
            ast::Stmt::WithBlock(block) => {
                block.assignments.iter().for_each(|(_, value)| _ = self.expression(value));
                self.code.add(Instruction::PushWith);
                block.assignments.iter().rev().for_each(|(target, _)| self.assign(target));
                self.leave_frame_after(&block.body)?;
            }
            ast::Stmt::CallBlock(block) => self.call_block(block)?,
            ast::Stmt::Break(it) => {
                self.jump(ast::Stmt::Break(ast::Spanned::new(ast::Break, it.span())))
            }
            ast::Stmt::Continue(it) => {
                self.jump(ast::Stmt::Continue(ast::Spanned::new(ast::Continue, it.span())));
            }
            // dbt renames a macro as it parses it, so one that is defined here cannot be called.
            ast::Stmt::Macro(_) => {}
            ast::Stmt::Block(it) => return Err(self.unsupported(it.span())),
            ast::Stmt::AutoEscape(it) => return Err(self.unsupported(it.span())),
            ast::Stmt::Import(it) => return Err(self.unsupported(it.span())),
            ast::Stmt::FromImport(it) => return Err(self.unsupported(it.span())),
            ast::Stmt::Extends(it) => return Err(self.unsupported(it.span())),
            ast::Stmt::Include(it) => return Err(self.unsupported(it.span())),
            ast::Stmt::Template(_) | ast::Stmt::Do(_) => unreachable!("the parser sees neither"),
        }
        Ok(())
    }

    /// Jinja2 turns every line end into LF. Cutting at each CR keeps the source map exact.
    fn text(&mut self, range: TextRange) {
        let mut start = range.start();
        for (index, piece) in self.text[range].split('\r').enumerate() {
            let is_verbatim = self.origin.is_exact();
            if index > 0 && !piece.starts_with('\n') {
                let newline = Op::Text { text: "\n".into(), is_verbatim };
                self.effect(newline, 0, TextRange::at(start - 1, 1));
            }
            let text = Op::Text { text: piece.into(), is_verbatim };
            self.effect(text, 0, TextRange::at(start, piece.len()));
            start += piece.len() + 1;
        }
    }

    fn emit(&mut self, emit: &ast::Spanned<ast::EmitExpr>) {
        let (tags, start) = (&self.prepared.expressions, range_of(emit.span()).start());
        let index = tags.partition_point(|(tag, _)| tag.end() <= start);
        let (tag, is_printed) = tags.get(index).copied().unwrap_or((range_of(emit.span()), true));
        let is_constant = self.expression(&emit.expr).is_constant;
        if is_printed {
            self.op(Op::Emit { is_constant }, 1, tag);
        }
        self.code.add(Instruction::DiscardTop);
    }

    fn for_loop(&mut self, each: &ast::ForLoop) -> Lowered {
        let range = self.expression(&each.iter).range;
        self.op(Op::Iterate, 1, range);
        if let Some(condition) = &each.filter_expr {
            // As minijinja does it: the items that pass pile up on the stack, under their count.
            self.code.add(Instruction::LoadConst(0_usize.into()));
            self.code.add(Instruction::Swap);
            self.code.start_for_loop(false, false);
            self.code.add(Instruction::DupTop);
            self.assign(&each.target);
            self.expression(condition);
            self.code.start_if();
            self.code.add(Instruction::Swap);
            self.code.add(Instruction::LoadConst(1_usize.into()));
            self.code.add(Instruction::Add);
            self.code.start_else();
            self.code.add(Instruction::DiscardTop);
            self.code.end_if();
            self.code.end_for_loop(false);
            self.code.add(Instruction::BuildList(None));
        }
        let outer = mem::take(&mut self.nested);
        self.code.start_for_loop(true, each.recursive);
        self.assign(&each.target);
        self.statements(&each.body)?;
        self.code.end_for_loop(!each.else_body.is_empty());
        self.nested = outer;
        if !each.else_body.is_empty() {
            self.code.start_if();
            self.code.add(Instruction::PushWith);
            self.leave_frame_after(&each.else_body)?;
            self.code.end_if();
        }
        Ok(())
    }

    /// The block's body becomes the `caller` argument, with a copy of each variable that it reads.
    fn call_block(&mut self, block: &ast::CallBlock) -> Lowered {
        let (caller, range) = (&block.macro_decl, range_of(block.call_expr_span));
        let mut reads = self.body(&caller.args, &caller.defaults, &caller.body)?;
        reads.sort_unstable();
        reads.dedup();
        let (body, names) = (self.bodies.len() - 1, reads.iter().map(|&it| it.into()).collect());
        self.code.add(Instruction::Lookup(op::PROGRAM));
        reads.iter().for_each(|name| _ = self.code.add(Instruction::Lookup(name)));
        self.op(Op::Caller { body, names }, reads.len() + 1, range);
        self.reads.extend(reads);
        self.call(&block.call, true);
        self.effect(Op::EmitBlock, 1, range);
        Ok(())
    }

    /// Leaves the text of `body` on the stack.
    fn capture(&mut self, body: &[ast::Stmt], range: TextRange) -> Lowered {
        self.effect(Op::BeginCapture, 0, range);
        self.nested.push(Nested::Capture);
        self.code.add(Instruction::PushWith);
        self.leave_frame_after(body)?;
        self.nested.pop();
        self.op(Op::EndCapture, 0, range);
        Ok(())
    }

    fn leave_frame_after(&mut self, body: &[ast::Stmt]) -> Lowered {
        self.nested.push(Nested::Frame);
        self.statements(body)?;
        self.nested.pop();
        self.code.add(Instruction::PopFrame);
        Ok(())
    }

    fn jump(&mut self, statement: ast::Stmt<'static>) {
        for nested in self.nested.clone() {
            match nested {
                Nested::Frame => _ = self.code.add(Instruction::PopFrame),
                Nested::Capture => self.effect(Op::EndCapture, 0, TextRange::default()),
            }
        }
        self.code.compile_stmt(&statement);
    }

    fn assign(&mut self, target: &ast::Expr) {
        let range = range_of(target.span());
        match target {
            ast::Expr::List(targets) => {
                self.op(Op::Unpack(targets.items.len()), 1, range);
                self.code.add(Instruction::UnpackList(targets.items.len()));
                targets.items.iter().for_each(|target| self.assign(target));
            }
            ast::Expr::GetAttr(attribute) => {
                let range = range.cover(self.expression(&attribute.expr).range);
                self.effect(Op::SetAttribute(self.written(attribute.name).into()), 2, range);
            }
            _ => _ = self.code.add(Instruction::StoreLocal(&self.text[range])),
        }
    }

    pub(super) fn effect(&mut self, op: Op, operands: usize, range: TextRange) {
        self.op(op, operands, range);
        self.code.add(Instruction::DiscardTop);
    }

    fn unsupported(&self, statement: minijinja::machinery::Span) -> Diagnostic {
        let keyword = super::scan::word_at(self.text, statement.start_offset as usize);
        let message = format!("the `{}` statement is not supported", &self.text[keyword]);
        Diagnostic::new(Code::JinjaSyntax, self.span(keyword), message)
            .help("share code through macros, which need no import")
    }
}
