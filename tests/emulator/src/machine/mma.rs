//! A warp's fragments: `ldmatrix`, `stmatrix` and `mma.sync`.
//!
//! Every fragment is made of 8 x 8 matrices of 16-bit values, whatever its own type. Each has a
//! register, in which lane `4 * r + w` holds word `w` of row `r`.

use std::array;

use half::f16;

use super::warp::Warp;
use super::work_group::WorkGroup;
use crate::Result;
use crate::ptx::decode_e4m3;
use crate::ptx::instruction::{Matrices, Mma, Register};
use crate::ptx::types::Type;

/// The 32 bytes along K of a row of A, or of a column of B.
pub type Row = [u8; 32];

/// A 16 x 8 tile of accumulators. Register `i` of lane `4 * r + w` is at row `r + 8 * (i / 2)` and
/// column `2 * w + i % 2`.
pub type Accumulators = [[u32; 32]; 4];

/// A's 16 rows as numbers, to be multiplied by many tiles of B.
pub struct Multiplier {
    a: [[f32; 32]; 16],
    b_type: Type,
}

impl Multiplier {
    pub fn new(a: &[Row], [a_type, b_type]: [Type; 2]) -> Self {
        Self { a: array::from_fn(|row| decode(&a[row], a_type)), b_type }
    }

    /// f32 holds each product exactly, and a whole sum of 8-bit integers' too.
    pub fn accumulate(&self, b: &[Row], accumulators: &mut Accumulators) {
        let columns: [_; 8] = array::from_fn(|column| decode(&b[column], self.b_type));
        let mut sums = [[0f32; 8]; 16];
        for k in 0..32 / self.b_type.bytes() {
            let b: [f32; 8] = array::from_fn(|column| columns[column][k]);
            for (sums, a) in sums.iter_mut().zip(&self.a) {
                *sums = array::from_fn(|column| sums[column] + a[k] * b[column]);
            }
        }
        let is_integer = self.b_type.is_integer();
        for (i, register) in accumulators.iter_mut().enumerate() {
            for (lane, bits) in register.iter_mut().enumerate() {
                let sum = sums[lane / 4 + 8 * (i / 2)][lane % 4 * 2 + i % 2];
                *bits = match is_integer {
                    true => bits.wrapping_add_signed(sum as i32),
                    false => (f32::from_bits(*bits) + sum).to_bits(),
                };
            }
        }
    }
}

fn decode(row: &Row, of: Type) -> [f32; 32] {
    fn each<const N: usize>(row: &Row, value: impl Fn([u8; N]) -> f32) -> [f32; 32] {
        array::from_fn(|k| row.as_chunks().0.get(k).map_or(0.0, |&bytes| value(bytes)))
    }
    match of {
        Type::Tf32 => each(row, |bytes| f32::from_bits(u32::from_le_bytes(bytes) & !0x1fff)),
        Type::Bf16 => each(row, |[low, high]| f32::from_le_bytes([0, 0, low, high])),
        Type::F16 => each(row, |bytes| f16::from_le_bytes(bytes).to_f32()),
        Type::E5m2 => each(row, |[byte]| f16::from_le_bytes([0, byte]).to_f32()),
        Type::E4m3 => each(row, |[byte]| decode_e4m3(byte)),
        Type::Signed(_) => each(row, |[byte]| (byte as i8).into()),
        _ => each(row, |[byte]| byte.into()),
    }
}

type Matrix = [[u16; 8]; 8];

fn transposed_if(transposes: bool, matrix: Matrix) -> Matrix {
    if transposes { array::from_fn(|row| matrix.map(|other| other[row])) } else { matrix }
}

impl Warp {
    /// The registers' matrices go down the rows first, and then along K. What they lack is zero.
    pub fn fragment<const ROWS: usize>(&self, registers: &[Register]) -> [Row; ROWS] {
        let mut rows = [[0; 32]; ROWS];
        for (i, &register) in registers.iter().enumerate() {
            let (down, along) = (i % (ROWS / 8), i / (ROWS / 8));
            for lane in 0..32 {
                let words = rows[8 * down + lane / 4].as_chunks_mut().0;
                words[4 * along + lane % 4] = self.word(register, lane).to_le_bytes();
            }
        }
        rows
    }

    /// Lane `4 * r + k` has term `k` of rows `r` and `r + 8` of A, and of column `r` of B.
    fn mma_f64(&mut self, mma: &Mma) {
        let at = |register: Register, lane: usize| f64::from_bits(self.registers[register][lane]);
        let results: [[u64; 32]; 4] = array::from_fn(|i| {
            array::from_fn(|lane| {
                let (row, column) = (lane / 4, lane % 4 * 2 + i % 2);
                let add = |sum, k| {
                    at(mma.a[i / 2], 4 * row + k).mul_add(at(mma.b[0], 4 * column + k), sum)
                };
                (0..4).fold(at(mma.c[i], lane), add).to_bits()
            })
        });
        for (&register, values) in mma.d.iter().zip(results) {
            self.registers[register] = values;
        }
    }

    pub fn mma(&mut self, mma: &Mma) {
        if mma.types[0] == Type::F64 {
            return self.mma_f64(mma);
        }
        // A shape of 8 rows is the upper half of one of 16.
        let given = |i| mma.c.get(i).map_or([0; 32], |&c: &Register| self.registers[c]);
        let mut accumulators = array::from_fn(|i| given(i).map(|bits| bits as u32));
        Multiplier::new(&self.fragment::<16>(&mma.a), mma.types)
            .accumulate(&self.fragment::<8>(&mma.b), &mut accumulators);
        for (&register, values) in mma.d.iter().zip(accumulators) {
            self.registers[register] = values.map(u64::from);
        }
    }

    /// Lanes `8 * i` to `8 * i + 7` give the addresses of the rows of matrix `i`.
    pub fn load_matrices(&mut self, matrices: &Matrices, group: &mut WorkGroup) -> Result<()> {
        let addresses: [u64; 32] = array::from_fn(|lane| self.address(matrices.row, lane));
        for (&register, addresses) in matrices.registers.iter().zip(addresses.chunks(8)) {
            let mut matrix = Matrix::default();
            for (row, &address) in matrix.iter_mut().zip(addresses) {
                let values = group.memory.shared(address, 16, 16)?.as_chunks().0;
                *row = array::from_fn(|column| u16::from_le_bytes(values[column]));
            }
            let matrix = transposed_if(matrices.transposes, matrix);
            let pairs = matrix.as_flattened().as_chunks::<2>().0;
            self.registers[register] =
                array::from_fn(|lane| u64::from(pairs[lane][0]) | u64::from(pairs[lane][1]) << 16);
        }
        Ok(())
    }

    pub fn store_matrices(&self, matrices: &Matrices, group: &mut WorkGroup) -> Result<()> {
        for (i, &register) in matrices.registers.iter().enumerate() {
            let value = |row: usize, column: usize| {
                (self.word(register, 4 * row + column / 2) >> (column % 2 * 16)) as u16
            };
            let matrix = array::from_fn(|row| array::from_fn(|column| value(row, column)));
            for (lane, row) in (8 * i..).zip(transposed_if(matrices.transposes, matrix)) {
                let bytes = group.memory.shared(self.address(matrices.row, lane), 16, 16)?;
                bytes.copy_from_slice(row.map(u16::to_le_bytes).as_flattened());
            }
        }
        Ok(())
    }
}
