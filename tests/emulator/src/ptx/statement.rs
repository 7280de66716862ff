//! An instruction as it is written, which decoding takes apart. What is left over is an error.

use std::collections::VecDeque;

use super::instruction::{Address, Predicate, Register, SINK};
use super::types::Type;
use crate::{Result, ensure};

pub enum Operand {
    Register {
        register: Register,
        is_predicate: bool,
    },
    Immediate {
        register: Register,
        value: u64,
    },
    Negated(Register),
    /// `a|b`.
    Pair(Register, Register),
    Vector(Vec<Register>),
    /// With a tensor's coordinates, if it has any.
    Address(Address, Vec<Register>),
}

pub struct Statement<'a> {
    pub name: &'a str,
    pub modifiers: Vec<&'a str>,
    pub operands: VecDeque<Operand>,
    /// The registers that hold the constants 0 and 1.
    pub constants: [Register; 2],
}

impl<'a> Statement<'a> {
    /// Takes this modifier, if it is there.
    pub fn flag(&mut self, name: &str) -> bool {
        self.one_of(&[name]).is_some()
    }

    pub fn require(&mut self, names: &[&str]) -> Result<()> {
        for name in names {
            ensure!(self.flag(name), "only the form with .{name} is known");
        }
        Ok(())
    }

    pub fn one_of(&mut self, names: &[&str]) -> Option<&'a str> {
        self.modifier(|modifier| names.contains(&modifier).then_some(modifier))
    }

    /// Takes the first modifier that `parse` understands.
    pub fn modifier<T>(&mut self, parse: impl Fn(&'a str) -> Option<T>) -> Option<T> {
        let at = self.modifiers.iter().position(|modifier| parse(modifier).is_some())?;
        parse(self.modifiers.remove(at))
    }

    pub fn next_type(&mut self) -> Result<Type> {
        self.modifier(Type::parse).ok_or_else(|| self.unknown())
    }

    pub fn unknown(&self) -> String {
        "the instruction is unknown".into()
    }

    pub fn operand(&mut self) -> Result<Operand> {
        self.operands.pop_front().ok_or_else(|| "an operand is missing".into())
    }

    pub fn register(&mut self) -> Result<Register> {
        match self.operand()? {
            Operand::Register { register, .. } | Operand::Immediate { register, .. } => {
                Ok(register)
            }
            _ => Err("an operand should be a register".into()),
        }
    }

    pub fn optional_register(&mut self) -> Result<Option<Register>> {
        (!self.operands.is_empty()).then(|| self.register()).transpose()
    }

    pub fn immediate(&mut self) -> Result<u64> {
        match self.operand()? {
            Operand::Immediate { value, .. } => Ok(value),
            _ => Err("an operand should be a number".into()),
        }
    }

    pub fn predicate(&mut self) -> Result<Predicate> {
        if let Some(&Operand::Negated(register)) = self.operands.front() {
            self.operands.pop_front();
            return Ok(Predicate { register, is_negated: true });
        }
        Ok(Predicate { register: self.register()?, is_negated: false })
    }

    /// `a|b`, or `a` alone.
    pub fn pair(&mut self) -> Result<(Register, Register)> {
        if let Some(&Operand::Pair(first, second)) = self.operands.front() {
            self.operands.pop_front();
            return Ok((first, second));
        }
        Ok((self.register()?, SINK))
    }

    pub fn is_at_vector(&self) -> bool {
        matches!(self.operands.front(), Some(Operand::Vector(_)))
    }

    pub fn vector(&mut self, length: usize) -> Result<Vec<Register>> {
        let registers = self.any_vector()?;
        ensure!(registers.len() == length, "an operand should have {length} registers");
        Ok(registers)
    }

    pub fn any_vector(&mut self) -> Result<Vec<Register>> {
        if let Some(Operand::Vector(registers)) = self.operands.front() {
            let registers = registers.clone();
            self.operands.pop_front();
            return Ok(registers);
        }
        Ok(vec![self.register()?])
    }

    pub fn address(&mut self) -> Result<Address> {
        Ok(self.tensor_address(0)?.0)
    }

    pub fn tensor_address(&mut self, rank: usize) -> Result<(Address, Vec<Register>)> {
        match self.operand()? {
            Operand::Address(address, at) if at.len() == rank => Ok((address, at)),
            _ => Err(format!("an operand should be an address with {rank} coordinates")),
        }
    }

    pub fn finish(&self) -> Result<()> {
        ensure!(self.modifiers.is_empty(), "its modifier .{} is unknown", self.modifiers[0]);
        ensure!(self.operands.is_empty(), "it has too many operands");
        Ok(())
    }
}
