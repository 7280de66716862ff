//! Reads a module's declarations, and gives names their registers and addresses.

use std::collections::{HashMap, VecDeque};
use std::ops::Range;

use super::decode::decode;
use super::instruction::{
    Address, Convergence, Instruction, Op, Predicate, Register, SINK, Wgmma, WgmmaOperand,
};
use super::statement::{Operand, Statement};
use super::tokens::Tokens;
use super::types::Type;
use super::{Kernel, Preset, SHARED_BASE, order};
use crate::{Result, ensure};

/// NVIDIA's driver puts a byte of its own ahead of the first `__local` array.
const DRIVER_BYTES: usize = 1;

/// Takes PTX without comments.
pub fn parse(ptx: &str) -> Result<Vec<Kernel>> {
    let mut tokens = Tokens::new(ptx);
    module(&mut tokens).map_err(|error| format!("PTX line {}: {error}", tokens.line))
}

fn module(tokens: &mut Tokens) -> Result<Vec<Kernel>> {
    let (mut outer, mut kernels) = (Parser::new(), Vec::new());
    while !tokens.peek().is_empty() {
        match tokens.next()? {
            ".version" | ".address_size" => drop(tokens.next()?),
            ".target" => {
                let target = tokens.list(Tokens::next)?[0];
                let sm = target.trim_start_matches("sm_").trim_end_matches('a').parse();
                outer.kernel.sm = sm.map_err(|_| format!("the target {target} is unknown"))?;
                outer.kernel.is_arch_specific = target.ends_with('a');
            }
            ".visible" | ".weak" | ".extern" => {}
            ".entry" => kernels.push(outer.clone().entry(tokens)?),
            ".func" => skip_function(tokens)?,
            space => {
                outer.variable(space, tokens)?;
                tokens.expect(";")?;
            }
        }
    }
    Ok(kernels)
}

/// A call of it is an unknown instruction.
fn skip_function(tokens: &mut Tokens) -> Result<()> {
    let mut depth = 0;
    loop {
        match (tokens.next()?, depth) {
            (";", 0) | ("}", 1) => return Ok(()),
            ("{", _) => depth += 1,
            ("}", _) => depth -= 1,
            _ => {}
        }
    }
}

#[derive(Clone, Copy)]
enum Symbol {
    Register { register: Register, is_predicate: bool },
    Variable(u64),
}

#[derive(Clone)]
struct Parser<'a> {
    kernel: Kernel,
    /// The open braces, outermost first, each by a number of its own.
    scopes: Vec<usize>,
    scope_count: usize,
    symbols: HashMap<(usize, &'a str), Symbol>,
    /// Declarations such as `%r<100>`, and whether each is of predicates.
    families: HashMap<&'a str, bool>,
    presets: HashMap<Preset, Register>,
    labels: HashMap<(usize, &'a str), usize>,
    /// Each branch's place, label and open scopes.
    branches: Vec<(usize, &'a str, Vec<usize>)>,
}

impl<'a> Parser<'a> {
    fn new() -> Self {
        Self {
            kernel: Kernel { register_count: SINK + 1, ..Kernel::default() },
            scopes: vec![0],
            scope_count: 1,
            symbols: HashMap::new(),
            families: HashMap::new(),
            presets: HashMap::new(),
            labels: HashMap::new(),
            branches: Vec::new(),
        }
    }

    fn entry(mut self, tokens: &mut Tokens<'a>) -> Result<Kernel> {
        self.kernel.name = tokens.next()?.into();
        tokens.expect("(")?;
        if tokens.peek() != ")" {
            tokens.list(|tokens| self.variable(tokens.next()?, tokens))?;
        }
        tokens.expect(")")?;
        while tokens.peek() != "{" {
            let (directive, numbers) = (tokens.next()?, tokens.list(Tokens::number)?);
            if directive == ".reqntid" {
                let size = [0, 1, 2].map(|dim| numbers.get(dim).map_or(1, |&size| size as u32));
                self.kernel.required_group_size = Some(size);
            }
        }
        self.body(tokens)?;
        for (at, label, scopes) in &self.branches {
            let target = scopes.iter().rev().find_map(|&scope| self.labels.get(&(scope, label)));
            self.kernel.code[*at].op = Op::Branch(*target.ok_or(format!("{label} is no label"))?);
        }
        self.push(Op::Exit, Convergence::None, None, "ret", tokens.line);
        order::rank(&mut self.kernel.code);
        Ok(self.kernel)
    }

    fn body(&mut self, tokens: &mut Tokens<'a>) -> Result<()> {
        loop {
            let line = tokens.line;
            match tokens.next()? {
                "{" => {
                    self.scopes.push(self.scope_count);
                    self.scope_count += 1;
                }
                "}" => {
                    self.scopes.pop();
                    if self.scopes.len() == 1 {
                        return Ok(());
                    }
                }
                ";" => {}
                ".pragma" => tokens.skip_past(";")?,
                ".reg" => self.declare_registers(tokens)?,
                space if space.starts_with('.') => self.variable(space, tokens)?,
                "@" => {
                    let is_negated = tokens.eat("!");
                    let guard = Predicate { register: self.register(tokens)?, is_negated };
                    self.instruction(tokens.next()?, Some(guard), line, tokens)?;
                }
                label if tokens.eat(":") => {
                    self.labels.insert((self.scope(), label), self.kernel.code.len());
                }
                opcode => self.instruction(opcode, None, line, tokens)?,
            }
        }
    }

    fn scope(&self) -> usize {
        self.scopes[self.scopes.len() - 1]
    }

    fn new_register(&mut self) -> Register {
        self.kernel.register_count += 1;
        self.kernel.register_count - 1
    }

    fn declare_registers(&mut self, tokens: &mut Tokens<'a>) -> Result<()> {
        let is_predicate = tokens.next()? == ".pred";
        for name in tokens.list(Tokens::next)? {
            if tokens.eat("<") {
                self.families.insert(name, is_predicate);
                return tokens.skip_past(">");
            }
            let register = self.new_register();
            self.symbols.insert((self.scope(), name), Symbol::Register { register, is_predicate });
        }
        Ok(())
    }

    fn variable(&mut self, space: &str, tokens: &mut Tokens<'a>) -> Result<()> {
        let (mut alignment, mut element) = (None, None);
        while tokens.peek().starts_with('.') {
            match tokens.next()? {
                // After a pointer's type, it is the alignment of what that points to.
                ".align" => {
                    alignment = alignment.or(Some(tokens.number()?).filter(|_| element.is_none()))
                }
                word => element = element.or(Type::parse(&word[1..])),
            }
        }
        let element = element.ok_or(format!("the declaration {space} is unknown"))?.bytes();
        let (name, mut bytes) = (tokens.next()?, element);
        if tokens.eat("[") {
            bytes *= tokens.number()? as usize;
            tokens.expect("]")?;
        }
        let place = |end: usize| -> Range<usize> {
            let start = end.next_multiple_of(alignment.map_or(element, |it| it as usize));
            start..start + bytes
        };
        let kernel = &mut self.kernel;
        let placed = match space {
            // A call's arguments, which are in scopes of their own, are no kernel's parameters.
            ".param" if self.scopes.len() > 1 => 0..0,
            ".param" => {
                let placed = place(kernel.parameters.last().map_or(0, |last| last.end));
                kernel.parameters.push(placed.clone());
                placed
            }
            ".shared" => {
                let placed = place(kernel.shared.end.max(SHARED_BASE + DRIVER_BYTES));
                if kernel.shared.is_empty() {
                    kernel.shared.start = placed.start;
                }
                kernel.shared.end = placed.end;
                placed
            }
            ".local" => {
                let placed = place(kernel.local_bytes);
                kernel.local_bytes = placed.end;
                placed
            }
            ".const" => {
                let placed = place(kernel.constant_bank.len());
                kernel.constant_bank.resize(placed.start, 0);
                if tokens.eat("=") {
                    tokens.eat("{");
                    for value in tokens.list(Tokens::number)? {
                        kernel.constant_bank.extend(&value.to_le_bytes()[..element]);
                    }
                    tokens.eat("}");
                }
                kernel.constant_bank.resize(placed.end, 0);
                placed
            }
            _ => return Err(format!("the declaration {space} is unknown")),
        };
        self.symbols.insert((self.scope(), name), Symbol::Variable(placed.start as u64));
        Ok(())
    }

    fn instruction(
        &mut self,
        opcode: &'a str,
        guard: Option<Predicate>,
        line: usize,
        tokens: &mut Tokens<'a>,
    ) -> Result<()> {
        let decoded = if matches!(opcode, "bra" | "bra.uni") {
            self.branches.push((self.kernel.code.len(), tokens.next()?, self.scopes.clone()));
            Ok((Op::Branch(0), Convergence::None))
        } else {
            let statement = self.statement(opcode, tokens);
            statement.and_then(|statement| decode(statement, &self.kernel))
        };
        tokens.skip_past(";")?;
        let (op, convergence) = decoded.unwrap_or_else(|why| (Op::Invalid(why), Convergence::None));
        self.push(op, convergence, guard, opcode, line);
        Ok(())
    }

    fn push(
        &mut self,
        op: Op,
        convergence: Convergence,
        guard: Option<Predicate>,
        opcode: &str,
        line: usize,
    ) {
        // CUTLASS's name for the form that takes A from registers, which the opcode does not show.
        let is_rs = matches!(op, Op::Wgmma(Wgmma { a: WgmmaOperand::Registers(_), .. }));
        let opcode = [opcode, if is_rs { ":RS" } else { "" }].concat();
        self.kernel.code.push(Instruction { op, guard, convergence, rank: 0, line, opcode });
    }

    fn statement(&mut self, opcode: &'a str, tokens: &mut Tokens<'a>) -> Result<Statement<'a>> {
        let mut modifiers = Vec::from_iter(opcode.split('.'));
        let name = modifiers.remove(0);
        ensure!(name != "call", "calls are not emulated, and clang did not inline this one");
        let operands = match tokens.peek() {
            ";" => VecDeque::new(),
            _ => tokens.list(|tokens| self.operand(tokens))?.into(),
        };
        let constants = [0, 1].map(|value| self.preset(Preset::Constant(value)));
        Ok(Statement { name, modifiers, operands, constants })
    }

    fn operand(&mut self, tokens: &mut Tokens<'a>) -> Result<Operand> {
        if tokens.eat("!") {
            return Ok(Operand::Negated(self.register(tokens)?));
        }
        if tokens.peek() == "{" {
            return Ok(Operand::Vector(self.vector(tokens)?));
        }
        if tokens.eat("[") {
            let base = self.register(tokens)?;
            let offset = if tokens.eat("+") { tokens.number()? } else { 0 };
            let coordinates = if tokens.eat(",") { self.vector(tokens)? } else { Vec::new() };
            tokens.expect("]")?;
            return Ok(Operand::Address(Address { base, offset }, coordinates));
        }
        match self.scalar(tokens)? {
            Operand::Register { register, .. } if tokens.eat("|") => {
                Ok(Operand::Pair(register, self.register(tokens)?))
            }
            scalar => Ok(scalar),
        }
    }

    fn vector(&mut self, tokens: &mut Tokens<'a>) -> Result<Vec<Register>> {
        tokens.expect("{")?;
        let registers = tokens.list(|tokens| self.register(tokens))?;
        tokens.expect("}")?;
        Ok(registers)
    }

    fn register(&mut self, tokens: &mut Tokens<'a>) -> Result<Register> {
        match self.scalar(tokens)? {
            Operand::Register { register, .. } | Operand::Immediate { register, .. } => {
                Ok(register)
            }
            _ => unreachable!("a scalar is one of those"),
        }
    }

    fn scalar(&mut self, tokens: &mut Tokens<'a>) -> Result<Operand> {
        let symbol = match tokens.is_at_number() {
            true => Symbol::Variable(tokens.number()?),
            false => self.symbol(tokens.next()?)?,
        };
        Ok(match symbol {
            Symbol::Register { register, is_predicate } => {
                Operand::Register { register, is_predicate }
            }
            Symbol::Variable(value) => {
                Operand::Immediate { register: self.preset(Preset::Constant(value)), value }
            }
        })
    }

    fn symbol(&mut self, name: &'a str) -> Result<Symbol> {
        let mut scopes = self.scopes.iter().rev();
        if let Some(&symbol) = scopes.find_map(|&scope| self.symbols.get(&(scope, name))) {
            return Ok(symbol);
        }
        let family = self.families.get(name.trim_end_matches(|last: char| last.is_ascii_digit()));
        let (register, is_predicate) = match (name, family.copied()) {
            ("_", _) => (SINK, false),
            (_, Some(is_predicate)) => (self.new_register(), is_predicate),
            _ => (self.preset(special(name).ok_or(format!("`{name}` is not declared"))?), false),
        };
        let symbol = Symbol::Register { register, is_predicate };
        self.symbols.insert((0, name), symbol);
        Ok(symbol)
    }

    fn preset(&mut self, preset: Preset) -> Register {
        if let Some(&register) = self.presets.get(&preset) {
            return register;
        }
        let register = self.new_register();
        self.presets.insert(preset, register);
        self.kernel.presets.push((register, preset));
        register
    }
}

fn special(name: &str) -> Option<Preset> {
    if name == "%laneid" {
        return Some(Preset::Lane);
    }
    let (name, dim) = name.split_once('.')?;
    let dim = ["x", "y", "z"].iter().position(|&known| known == dim)?;
    match name {
        "%tid" => Some(Preset::ThreadId(dim)),
        "%ntid" => Some(Preset::GroupSize(dim)),
        "%ctaid" => Some(Preset::GroupId(dim)),
        "%nctaid" => Some(Preset::GroupCount(dim)),
        _ => None,
    }
}
