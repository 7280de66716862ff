//! Values that are well typed, mostly sensible, and now and then at the edge of their range.

use std::fmt::Debug;
use std::ops::RangeInclusive;

use dnnl::desc::{DataType, Dims, Float, Layout, MemoryDesc};
use dnnl::error::Result;

use crate::cases::ALONE;

pub struct Draw {
    pub seed: u64,
    pub rng: fastrand::Rng,
    /// The chances that a number is large, and that it is extreme. Each case has its own.
    large: f64,
    extreme: f64,
}

impl Draw {
    pub fn new(seed: u64) -> Self {
        let mut draw = Self { seed, rng: fastrand::Rng::with_seed(seed), large: 0.0, extreme: 0.0 };
        draw.large = draw.pick(&[0.0, 0.3, 0.6, 0.9]);
        draw.extreme = draw.pick(&[0.0, 0.03, 0.1, 0.3]);
        draw
    }

    /// From now on, sizes are mostly small enough to run.
    pub fn calmed(&mut self) -> &mut Self {
        (self.large, self.extreme) = (self.large / 3.0, 0.0);
        self
    }

    pub fn show(&self, value: &impl Debug) {
        if ALONE.is_some() {
            println!("{value:?}");
        }
    }

    pub fn chance(&mut self, chance: f64) -> bool {
        self.rng.f64() < chance
    }

    pub fn is_wild(&mut self) -> bool {
        self.chance(self.extreme / 4.0)
    }

    pub fn pick<T: Clone>(&mut self, values: &[T]) -> T {
        values[self.rng.usize(..values.len())].clone()
    }

    /// At or beside a power of two, where limits and overflows lie.
    pub fn edge(&mut self) -> i64 {
        let bits = match self.rng.u8(0..10) {
            0 => self.rng.u32(41..64),
            1..4 => self.pick(&[16, 24, 31, 32, 40]),
            _ => self.rng.u32(8..36),
        };
        ((1_i128 << bits) + self.pick(&[-1, 0, 0, 0, 1])).min(i64::MAX.into()) as i64
    }

    /// `usual`, unless the case is being wild.
    pub fn near(&mut self, usual: i64) -> i64 {
        let edge = self.edge();
        let (less, more) = (usual.wrapping_sub(1), usual.wrapping_add(1));
        let odd = self.pick(&[0, -1, less, more, edge, edge, -edge, i64::MIN]);
        if self.is_wild() { odd } else { usual }
    }

    /// A stride, a padding or a count of taps.
    pub fn step(&mut self, usual: RangeInclusive<i64>) -> i64 {
        let edge = (1 << self.rng.u32(2..32)) - self.rng.i64(0..2);
        let value = if self.chance(self.extreme) { edge } else { self.rng.i64(usual) };
        self.near(value)
    }

    pub fn extent(&mut self) -> i64 {
        match (self.chance(self.extreme), self.chance(self.large)) {
            (true, _) if self.chance(0.15) => 0,
            (true, _) => self.edge(),
            (_, true) if self.chance(0.7) => self.pick(&[8, 16, 32, 64, 96, 128, 256, 1024, 4096]),
            (_, true) => self.rng.i64(1..300),
            _ => self.pick(&[1, 1, 1, 2, 2, 3, 4, 5, 7, 8]),
        }
    }

    pub fn dims(&mut self, ranks: RangeInclusive<usize>) -> Dims {
        let max = if self.chance(0.85) { 5.min(*ranks.end()) } else { *ranks.end() };
        let rank = self.rng.usize(*ranks.start()..=max);
        // Many large dims would be past every limit.
        (0..rank)
            .map(
                |_| if self.chance(4.0 / rank as f64) { self.extent() } else { self.rng.i64(1..3) },
            )
            .collect()
    }

    /// Dims that broadcast to `dims`.
    pub fn within(&mut self, dims: &[i64]) -> Dims {
        let kept = self.pick(&[0.0, 0.5, 0.5, 1.0]);
        dims.iter().map(|&dim| if self.chance(kept) { dim } else { 1 }).collect()
    }

    pub fn divisor(&mut self, of: i64) -> i64 {
        let divisor = dnnl::codegen::gcd(of.max(1), self.pick(&[1, 2, 3, 32, 128, of.max(1)]));
        self.near(divisor)
    }

    pub fn float(&mut self) -> Float {
        Float(match self.chance(self.extreme) {
            true => self.pick(&[f32::NAN, f32::INFINITY, f32::MIN, f32::MAX, 1e-45, -0.0, -1.0]),
            false => self.pick(&[0.0, 0.5, 0.75, 1.0, 2.0, 3.0]),
        })
    }

    pub fn data_type(&mut self) -> DataType {
        use DataType::*;
        if self.chance(0.7) { self.pick(&[F32, Bf16, F16, S8]) } else { self.pick(DataType::ALL) }
    }

    pub fn permutation(&mut self, rank: usize) -> Vec<usize> {
        let mut order = Vec::from_iter(0..rank);
        match self.rng.u8(0..4) {
            0 => self.rng.shuffle(&mut order),
            1 if rank > 1 => order[1..].rotate_left(1),
            2 if rank > 1 => order.swap(rank - 2, rank - 1),
            _ => {}
        }
        order
    }

    /// With gaps, and with dims that repeat one element.
    pub fn strides(&mut self, dims: &[i64]) -> Dims {
        let (mut strides, mut next) = (Dims::from_iter(dims.iter().copied()), 1_i64);
        for dim in self.permutation(dims.len()).into_iter().rev() {
            let gap = if self.chance(0.3) { self.extent() } else { 0 };
            strides[dim] = if self.chance(0.1) { 0 } else { next.saturating_add(gap) };
            next = next.max(strides[dim].saturating_mul(dims[dim]));
        }
        strides
    }

    pub fn layout(&mut self, rank: usize, blocks: usize) -> Layout {
        let block = |_| (self.rng.usize(..rank.max(1)), self.pick(&[2, 4, 8, 16, 16, 32, 64]));
        Layout { blocks: (0..blocks).map(block).collect(), order: self.permutation(rank) }
    }

    /// A descriptor in any layout that the C API can make.
    pub fn desc(&mut self, dims: &[i64], data_type: DataType) -> Result<MemoryDesc> {
        let mut dims = dnnl::desc::to_dims(dims)?;
        if self.is_wild() && !dims.is_empty() {
            let dim = self.rng.usize(..dims.len());
            dims[dim] = self.extent();
        }
        let data_type = if self.is_wild() { self.data_type() } else { data_type };
        match self.rng.u8(0..20) {
            0 | 1 => MemoryDesc::from_strides(&dims, data_type, &self.strides(&dims)),
            2 | 3 => {
                let blocks = self.rng.usize(1..=4);
                MemoryDesc::with_layout(&dims, data_type, &self.layout(dims.len(), blocks))
            }
            4 => {
                let start = Dims::from_iter(dims.iter().map(|_| self.step(0..=2)));
                let whole =
                    Vec::from_iter(dims.iter().zip(start).map(|(dim, it)| dim.saturating_add(it)));
                MemoryDesc::dense(&whole, data_type, &self.permutation(dims.len()))?
                    .submemory(&dims, &start)
            }
            5 if self.is_wild() => MemoryDesc::any(&dims, data_type),
            6 if self.is_wild() => MemoryDesc::host_scalar(data_type),
            _ => MemoryDesc::dense(&dims, data_type, &self.permutation(dims.len())),
        }
    }

    /// The same, or else one whose layout the library chooses.
    pub fn open_desc(&mut self, dims: &[i64], data_type: DataType) -> Result<MemoryDesc> {
        if self.chance(0.4) { MemoryDesc::any(dims, data_type) } else { self.desc(dims, data_type) }
    }
}
