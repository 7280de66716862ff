//! An ELF object in memory, before the loader binds it: what it links, imports and exports.

use std::ffi::{CStr, c_char};
use std::{fs, io, ptr, slice};

use libc::Elf64_Sym;

const DT_NULL: usize = 0;
const DT_NEEDED: usize = 1;
const DT_PLTRELSZ: usize = 2;
const DT_HASH: usize = 4;
const DT_STRTAB: usize = 5;
const DT_SYMTAB: usize = 6;
const DT_RELA: usize = 7;
const DT_RELASZ: usize = 8;
const DT_SYMENT: usize = 11;
const DT_SONAME: usize = 14;
const DT_JMPREL: usize = 23;
const DT_GNU_HASH: usize = 0x6fff_fef5;
const SHN_UNDEF: u16 = 0;
const STB_GLOBAL: u8 = 1;

/// The start of `struct link_map`.
#[repr(C)]
pub struct LinkMap {
    base: usize,
    path: *const c_char,
    dynamic: *mut Dyn,
}

#[repr(C)]
#[derive(Clone, Copy)]
struct Dyn {
    tag: usize,
    value: usize,
}

/// `Elf64_Rela`, whose second word has the index of its symbol in its high half.
type Rela = [u64; 3];

pub struct Object<'a> {
    /// Empty for the program itself.
    pub path: &'a CStr,
    base: usize,
    strings: usize,
    dynamic: *mut [Dyn],
    symbols: *mut [Elf64_Sym],
}

impl<'a> Object<'a> {
    /// None for an object with no table of symbols.
    ///
    /// # Safety
    /// The loader has mapped `map`, and nothing else uses the object while the result lives.
    pub unsafe fn new(map: &'a LinkMap) -> Option<Self> {
        if map.dynamic.is_null() {
            return None;
        }
        // SAFETY: the caller's contract, above. DT_NULL ends a dynamic section.
        let (path, entries) = unsafe {
            let count = (0..).take_while(|&i| (*map.dynamic.add(i)).tag != DT_NULL).count();
            (CStr::from_ptr(map.path), slice::from_raw_parts(map.dynamic, count))
        };
        let value = |tag| Some(entries.iter().find(|entry| entry.tag == tag)?.value);
        // The loader has already added the base, unless the section is read-only.
        let address =
            |tag| value(tag).map(|it| if it < map.base { it.wrapping_add(map.base) } else { it });
        // The GNU hash table of an object that exports nothing does not count its imports.
        let relocated = |(table, bytes)| {
            let (table, count) =
                (address(table)? as *const Rela, value(bytes)? / size_of::<Rela>());
            // SAFETY: the object's own relocations.
            let relocations = unsafe { slice::from_raw_parts(table, count) };
            relocations.iter().map(|[_, info, _]| (info >> 32) as usize + 1).max()
        };
        let tables = [(DT_RELA, DT_RELASZ), (DT_JMPREL, DT_PLTRELSZ)];
        // SAFETY: these are the object's hash tables. The older kind's second word is the count.
        let count = unsafe {
            match address(DT_HASH) {
                Some(table) => *(table as *const u32).add(1) as usize,
                None => match count_symbols(address(DT_GNU_HASH)? as *const u32) {
                    Some(count) => count,
                    None => tables.into_iter().filter_map(relocated).max().unwrap_or(0),
                },
            }
        };
        Some(Self {
            path,
            base: map.base,
            strings: address(DT_STRTAB)?,
            dynamic: ptr::slice_from_raw_parts_mut(map.dynamic, entries.len()),
            symbols: ptr::slice_from_raw_parts_mut(address(DT_SYMTAB)? as *mut Elf64_Sym, count),
        })
    }

    pub fn soname(&self) -> Option<&CStr> {
        self.names(DT_SONAME).next()
    }

    pub fn needed(&self) -> impl Iterator<Item = &CStr> {
        self.names(DT_NEEDED)
    }

    /// Without the weak ones, which it can do without.
    pub fn imports(&self) -> impl Iterator<Item = &CStr> {
        let is_import =
            |symbol: &&Elf64_Sym| symbol.st_shndx == SHN_UNDEF && symbol.st_info >> 4 == STB_GLOBAL;
        self.symbols().iter().filter(is_import).map(|symbol| self.name_of(symbol))
    }

    pub fn exports(&self) -> impl Iterator<Item = &CStr> {
        let defined = self.symbols().iter().filter(|symbol| symbol.st_shndx != SHN_UNDEF);
        defined.map(|symbol| self.name_of(symbol))
    }

    /// Has the loader treat it as linked with `library` too. The section cannot grow, so this takes
    /// the place of DT_SYMENT, a constant that the loader never reads.
    pub fn add_needed(&mut self, library: &'static CStr) -> io::Result<()> {
        let index = self.entries().iter().position(|entry| entry.tag == DT_SYMENT);
        let index = index.ok_or_else(|| io::Error::other("it has no DT_SYMENT"))?;
        let value = (library.as_ptr() as usize).wrapping_sub(self.strings);
        // SAFETY: an entry of the section, which `new`'s caller lent to us.
        unsafe { overwrite(self.dynamic.cast::<Dyn>().add(index), Dyn { tag: DT_NEEDED, value }) }
    }

    /// Has every later lookup of the export `name` find `address`. Returns what they found before.
    pub fn redirect_export(&mut self, name: &CStr, address: usize) -> io::Result<usize> {
        let is_it =
            |symbol: &Elf64_Sym| symbol.st_shndx != SHN_UNDEF && self.name_of(symbol) == name;
        let index = self.symbols().iter().position(is_it).ok_or(io::ErrorKind::NotFound)?;
        let old = self.symbols()[index];
        let new = Elf64_Sym { st_value: address.wrapping_sub(self.base) as u64, ..old };
        // SAFETY: an entry of the table, which `new`'s caller lent to us.
        unsafe { overwrite(self.symbols.cast::<Elf64_Sym>().add(index), new)? };
        Ok(self.base.wrapping_add(old.st_value as usize))
    }

    fn entries(&self) -> &[Dyn] {
        // SAFETY: `new` measured it, and only `&mut self` writes it.
        unsafe { &*self.dynamic }
    }

    fn symbols(&self) -> &[Elf64_Sym] {
        // SAFETY: as for `entries`.
        unsafe { &*self.symbols }
    }

    fn names(&self, tag: usize) -> impl Iterator<Item = &CStr> {
        let entries = self.entries().iter().filter(move |entry| entry.tag == tag);
        entries.map(|entry| self.string(entry.value))
    }

    fn name_of(&self, symbol: &Elf64_Sym) -> &CStr {
        self.string(symbol.st_name as usize)
    }

    fn string(&self, offset: usize) -> &CStr {
        // SAFETY: each offset comes from the object's own tables, which the loader trusts too.
        unsafe { CStr::from_ptr(self.strings.wrapping_add(offset) as *const c_char) }
    }
}

/// A GNU hash table does not hold the count: the last symbol ends the last chain. None if it is empty.
///
/// # Safety
/// `table` is such a table.
unsafe fn count_symbols(table: *const u32) -> Option<usize> {
    // SAFETY: four words, a Bloom filter of double words, the buckets, and then the chains.
    unsafe {
        let [buckets, first, bloom, _] = table.cast::<[u32; 4]>().read().map(|word| word as usize);
        let buckets = slice::from_raw_parts(table.add(4 + 2 * bloom), buckets);
        let chains = buckets.as_ptr_range().end;
        let mut last = buckets.iter().max().map(|&i| i as usize).filter(|&i| i != 0)?;
        while *chains.add(last - first) & 1 == 0 {
            last += 1;
        }
        Some(last + 1)
    }
}

/// Writes to pages that may be read-only, and leaves them as they were.
///
/// # Safety
/// `target` lies in one private mapping, and nothing else uses it meanwhile.
unsafe fn overwrite<T>(target: *mut T, value: T) -> io::Result<()> {
    let protection = protection_at(target as usize)?;
    // SAFETY: the caller's contract, above. The pages lose no right that they had.
    unsafe {
        let offset = target as usize % libc::sysconf(libc::_SC_PAGESIZE) as usize;
        let (page, length) = (target.byte_sub(offset).cast(), offset + size_of::<T>());
        if libc::mprotect(page, length, protection | libc::PROT_WRITE) != 0 {
            return Err(io::Error::last_os_error());
        }
        target.write(value);
        libc::mprotect(page, length, protection);
    }
    Ok(())
}

fn protection_at(address: usize) -> io::Result<i32> {
    let of_line = |line: &str| {
        let (range, rights) = line.split_once(' ')?;
        let (start, end) = range.split_once('-')?;
        let range = usize::from_str_radix(start, 16).ok()?..usize::from_str_radix(end, 16).ok()?;
        let bits = [libc::PROT_READ, libc::PROT_WRITE, libc::PROT_EXEC].into_iter();
        let granted = bits.zip(rights.bytes()).filter(|&(_, letter)| letter != b'-');
        range.contains(&address).then(|| granted.map(|(bit, _)| bit).sum())
    };
    let maps = fs::read("/proc/self/maps")?;
    String::from_utf8_lossy(&maps).lines().find_map(of_line).ok_or(io::ErrorKind::NotFound.into())
}
