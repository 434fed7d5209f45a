//! The types of expressions.

use std::rc::Rc;

use super::name::Resolved;
use super::scope::{Field, Relation, Scope, ScopeKind};
use super::{Binder, Purpose};
use crate::base::{Column, DataType};
use crate::sql::ast::{Aliased, Call, Expr, Query, Step};
use crate::sql::typing::{self, Typed};
use crate::sql::{Completion, Expected, Function, Meaning};

impl Binder<'_> {
    pub(super) fn expr(&mut self, expr: &Expr<'_>, scope: &Scope<'_>) -> Typed {
        match expr {
            Expr::Unknown => Typed::UNKNOWN,
            Expr::Null => Typed::NULL,
            Expr::Literal(scalar) => Typed::literal(*scalar),
            Expr::Parameter(name) => {
                self.parameter_uses += 1;
                self.catalog.parameter(name).map_or(Typed::UNKNOWN, Typed::parameter)
            }
            Expr::Name(_) | Expr::Access(..) => self.resolve(expr, false, scope).typed(),
            Expr::Chain(first, rest) => {
                let first = self.expr(first, scope);
                rest.iter().fold(first, |left, (operator, right)| {
                    typing::operation(*operator, left, self.expr(right, scope)).into()
                })
            }
            Expr::Fixed(data_type, operands) => {
                self.visit(operands, scope);
                data_type.clone().into()
            }
            Expr::Case { conditions, results } => {
                self.visit(conditions, scope);
                self.common(results, scope).into()
            }
            Expr::Call(call) => self.call(call, scope).into(),
            Expr::Array(elements) => typing::array_of(self.common(elements, scope)).into(),
            Expr::Struct(fields) => self.struct_of(fields, scope).into(),
            Expr::Subquery(query) => self.subquery(query, scope).into(),
            Expr::ArraySubquery(query) => typing::array_of(self.subquery(query, scope)).into(),
            Expr::Let(names, body) => {
                let mut inner = scope.child(ScopeKind::From, Relation::empty());
                for (name, value) in names {
                    let field = Field::defined(*name, name.range, self.expr(value, &inner));
                    self.record_field(name.range, &field);
                    Rc::make_mut(&mut inner.relation).push(field);
                }
                self.expr(body, &inner).data_type.into()
            }
        }
    }

    fn subquery(&mut self, query: &Query<'_>, scope: &Scope<'_>) -> DataType {
        let first = self.reads.len();
        let data_type = self.query(query, scope).single_type();
        for &index in self.reads.iter().skip(first) {
            self.found.tables[index].is_in_expression = true;
        }
        data_type
    }

    /// Binds expressions whose types do not matter.
    pub(super) fn visit(&mut self, exprs: &[Expr<'_>], scope: &Scope<'_>) {
        if self.purpose != Purpose::Columns {
            exprs.iter().for_each(|expr| _ = self.expr(expr, scope));
        }
    }

    /// `qualifies` says whether a dot follows `expr`.
    pub(super) fn resolve(
        &mut self,
        expr: &Expr<'_>,
        qualifies: bool,
        scope: &Scope<'_>,
    ) -> Resolved {
        match expr {
            Expr::Name(name) => self.name(*name, qualifies, scope),
            Expr::Access(base, steps) => {
                let is_dotted = matches!(steps.first(), Some(Step::Field(_)));
                let mut resolved = self.resolve(base, is_dotted, scope);
                let mut qualifier = base.implicit_name();
                for step in steps {
                    resolved = match step {
                        Step::Field(name) => {
                            self.member(*name, qualifier.replace(*name), &resolved.members())
                        }
                        Step::Index(index) => {
                            self.expr(index, scope);
                            Resolved::Value(typing::element(&resolved.typed().data_type).into())
                        }
                        Step::Method(call) => Resolved::Value(self.expr(call, scope)),
                    };
                }
                resolved
            }
            _ => Resolved::Value(self.expr(expr, scope)),
        }
    }

    fn common(&mut self, exprs: &[Expr<'_>], scope: &Scope<'_>) -> DataType {
        typing::common(&exprs.iter().map(|expr| self.expr(expr, scope)).collect::<Vec<_>>())
    }

    fn struct_of(&mut self, fields: &[Aliased<'_>], scope: &Scope<'_>) -> DataType {
        typing::struct_of(fields.iter().map(|field| {
            let name = field.alias.or_else(|| field.expr.implicit_name());
            Column::new(name.map_or("", |it| it.text), self.expr(&field.expr, scope).data_type)
        }))
    }

    fn call(&mut self, call: &Call<'_>, scope: &Scope<'_>) -> DataType {
        let function = Function::find(call.name.text);
        if let Some(function) = function {
            self.record(call.name.range, || Meaning::Function(function));
        }
        if self.is_cursor(call.name) && !call.name.text.contains('.') {
            self.complete(Expected::Expression, scope);
        }
        let mut arguments = Vec::with_capacity(call.arguments.len());
        for (index, argument) in call.arguments.iter().enumerate() {
            arguments.push(match (function, argument) {
                (Some(function), _) if function.takes_keyword(index) => {
                    let is_here = matches!(argument, Expr::Name(name) if self.is_cursor(*name));
                    if is_here && function.takes_date_part(index) {
                        let expected = Expected::DatePart;
                        self.completion = Some(Completion { expected, ..Completion::default() });
                    }
                    Typed::UNKNOWN
                }
                // A function that is newer than our catalogue may take a keyword too.
                (None, Expr::Name(_)) if !call.name.text.contains('.') => {
                    let certain = std::mem::take(&mut self.certain);
                    let typed = self.expr(argument, scope);
                    self.certain = certain;
                    typed
                }
                _ => self.expr(argument, scope),
            });
        }
        self.visit(&call.modifiers, scope);
        function.map_or(DataType::Unknown, |function| function.result(&arguments))
    }
}
