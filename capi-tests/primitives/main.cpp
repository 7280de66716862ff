// Seeded property tests of every primitive, through the C API alone.
#include <algorithm>
#include <cstdio>
#include <fnmatch.h>
#include <stdexcept>

#include "harness/runner.hpp"

namespace {

const char *const usage = R"(usage: primitives [OPTION]...
  --engine gpu|cpu         the engine to test (gpu)
  --storage buffer|usm|mixed
                           a GPU engine's memory (mixed)
  --primitive NAME,...     families by name, with a shell's wildcards (all)
  --size CLASS,...         (fixed,small,fast,malformed)
                             fixed      known faults, with exact values
                             small      every type, layout and attribute
                             fast       problems that the fast kernels take
                             large      the same at a GPU's sizes
                             huge       fixed cases of over 2^32 elements, in up to 30 GB
                             malformed  one rule broken; only statuses count
  --mode non_finite        put NaN or infinities in an input, and NaN in all padding and scratch
  --mode empty             give each small case an empty axis
  --repeats N              execute N times on a GPU engine, which must give the same bits (1)
  --kernel TEXT            only the implementations whose name contains TEXT, or lacks -TEXT
  --first-only             only the first implementation of each case
  --seed N                 (1)
  --count N                cases of each family and class
  --percent N              the same, as a share of each default count (100)
  --first N                the number of the first case (0)
  --case N                 that case alone
  --shards N --shard I     every Nth case, starting from the Ith
  --queue FILE             share the cases with the other processes that name this new file
  --record FILE            save statuses, queries and results: run it on upstream oneDNN
  --compare FILE           hold this library against such a record
  --build                  only fill the disk cache, as many shards can do at once
  --verbose                print each case before it runs
  --list                   print the families
)";

std::vector<std::string> split(const std::string &list) {
    std::vector<std::string> items(1);
    for (char letter : list) {
        if (letter == ',')
            items.emplace_back();
        else
            items.back() += letter;
    }
    return items;
}

size_t choice(const std::string &value, const std::vector<std::string> &names) {
    const size_t index = std::find(names.begin(), names.end(), value) - names.begin();
    if (index == names.size()) throw std::runtime_error("unknown value " + value);
    return index;
}

int count_from(const std::string &value) {
    if (value.empty() || value.size() > 9 || value.find_first_not_of("0123456789") != value.npos)
        throw std::runtime_error(value + " is not a count");
    return std::stoi(value);
}

void set_option(Options &o, const std::string &name, const std::string &value) {
    if (name == "--engine")
        o.engine = choice(value, {"gpu", "cpu"}) ? dnnl_cpu : dnnl_gpu;
    else if (name == "--storage")
        o.storage = StorageKind(choice(value, {"buffer", "usm", "mixed"}));
    else if (name == "--primitive")
        o.primitives = split(value);
    else if (name == "--size")
        o.sizes = split(value);
    else if (name == "--kernel")
        o.kernel = value;
    else if (name == "--mode")
        o.mode = Mode(choice(value, {"none", "non_finite", "empty"}));
    else if (name == "--repeats")
        o.repeats = count_from(value);
    else if (name == "--seed")
        o.seed = count_from(value);
    else if (name == "--count")
        o.count = count_from(value);
    else if (name == "--percent")
        o.percent = count_from(value);
    else if (name == "--first")
        o.first = count_from(value);
    else if (name == "--case")
        o.first = count_from(value), o.count = 1;
    else if (name == "--shard")
        o.shard = count_from(value);
    else if (name == "--shards")
        o.shards = std::max(count_from(value), 1);
    else if (name == "--queue")
        o.queue_path = value;
    else if (name == "--record")
        o.record_path = value;
    else if (name == "--compare")
        o.compare_path = value;
    else
        throw std::runtime_error("unknown option " + name + "; see --help");
}

std::vector<const Family *> chosen_families(const Options &options) {
    std::vector<const Family *> all = Family::all(), chosen;
    std::sort(all.begin(), all.end(), [](auto *a, auto *b) { return a->name < b->name; });
    if (options.primitives.empty()) return all;
    for (const std::string &pattern : options.primitives) {
        const size_t before = chosen.size();
        for (const Family *family : all)
            if (fnmatch(pattern.c_str(), family->name.c_str(), 0) == 0) chosen.push_back(family);
        if (chosen.size() == before)
            throw std::runtime_error("no family " + pattern + "; see --list");
    }
    return chosen;
}

} // namespace

int main(int argc, char **argv) try {
    // By price, small problems go to the portable kernels, which the walk down the tiers reaches anyway.
    setenv("ANYDNN_KERNEL", "small_m:mma,hopper,mma,attention:hopper,attention:mma", 0);
    std::setvbuf(stdout, nullptr, _IOLBF, 0);
    Options options;
    for (int i = 1; i < argc; ++i) {
        const std::string name = argv[i];
        if (name == "--help") return std::fputs(usage, stdout) < 0;
        if (name == "--list") {
            for (const Family *family : chosen_families(options)) std::puts(family->name.c_str());
            return 0;
        }
        if (name == "--verbose")
            options.verbose = true;
        else if (name == "--first-only")
            options.only_first = true;
        else if (name == "--build")
            options.only_builds = true;
        else
            set_option(options, name, i + 1 < argc ? argv[++i] : "");
    }
    for (const std::string &size : options.sizes)
        choice(size, {"fixed", "small", "fast", "large", "huge", "malformed"});
    const auto families = chosen_families(options);
    Runner runner(options);
    for (const Family *family : families) runner.run_family(*family);
    return runner.finish();
} catch (const std::exception &error) {
    std::fprintf(stderr, "primitives: %s\n", error.what());
    return 2;
}
