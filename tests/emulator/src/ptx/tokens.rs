//! Splits PTX into words and punctuation.

use crate::{Result, ensure};

/// Keeps every line break.
pub fn without_comments(mut ptx: &str) -> String {
    let mut kept = String::with_capacity(ptx.len());
    while let Some(slash) = ptx.find('/') {
        kept += &ptx[..slash];
        ptx = &ptx[slash..];
        let length = if ptx.starts_with("//") {
            ptx.find('\n').unwrap_or(ptx.len())
        } else if ptx.starts_with("/*") {
            ptx.find("*/").map_or(ptx.len(), |end| end + 2)
        } else {
            kept.push('/');
            1
        };
        kept.extend(ptx[..length].matches('\n'));
        ptx = &ptx[length..];
    }
    kept + ptx
}

pub struct Tokens<'a> {
    rest: &'a str,
    /// Of the next token.
    pub line: usize,
}

impl<'a> Tokens<'a> {
    pub fn new(ptx: &'a str) -> Self {
        let mut tokens = Self { rest: ptx, line: 1 };
        tokens.advance(0);
        tokens
    }

    /// Empty at the end.
    pub fn peek(&self) -> &'a str {
        let (bytes, mut length) = (self.rest.as_bytes(), 0);
        loop {
            match bytes[length..] {
                [b':', b':', ..] => length += 2,
                [byte, ..] if byte.is_ascii_alphanumeric() || b"_$%.".contains(&byte) => {
                    length += 1
                }
                _ if length > 0 => return &self.rest[..length],
                _ => return &self.rest[..self.rest.chars().next().map_or(0, char::len_utf8)],
            }
        }
    }

    pub fn next(&mut self) -> Result<&'a str> {
        let token = self.peek();
        ensure!(!token.is_empty(), "the text ends too soon");
        self.advance(token.len());
        Ok(token)
    }

    pub fn eat(&mut self, token: &str) -> bool {
        let is_next = self.rest.starts_with(token) && self.peek() == token;
        if is_next {
            self.advance(token.len());
        }
        is_next
    }

    pub fn expect(&mut self, token: &str) -> Result<()> {
        ensure!(self.eat(token), "`{}` stands where `{token}` should", self.peek());
        Ok(())
    }

    pub fn skip_past(&mut self, token: &str) -> Result<()> {
        while self.next()? != token {}
        Ok(())
    }

    pub fn is_at_number(&self) -> bool {
        self.rest.starts_with(|first: char| first == '-' || first.is_ascii_digit())
    }

    /// An integer, or the bits of a float.
    pub fn number(&mut self) -> Result<u64> {
        let is_negative = self.eat("-");
        let word = self.next()?.trim_end_matches('U');
        let value = match word.get(..2) {
            Some("0x" | "0X" | "0f" | "0F" | "0d" | "0D") => u64::from_str_radix(&word[2..], 16),
            _ => word.parse(),
        };
        let value = value.map_err(|_| format!("`{word}` is not a number"))?;
        Ok(if is_negative { value.wrapping_neg() } else { value })
    }

    /// One or more items, with commas between them.
    pub fn list<T>(&mut self, mut item: impl FnMut(&mut Self) -> Result<T>) -> Result<Vec<T>> {
        let mut items = vec![item(self)?];
        while self.eat(",") {
            items.push(item(self)?);
        }
        Ok(items)
    }

    fn advance(&mut self, length: usize) {
        let after = &self.rest[length..];
        self.rest = after.trim_start();
        self.line += after[..after.len() - self.rest.len()].matches('\n').count();
    }
}
