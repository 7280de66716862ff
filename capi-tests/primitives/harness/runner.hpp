// Runs cases and counts what became of them.
#pragma once

#include "harness/queue.hpp"
#include "harness/record.hpp"

enum class Mode { none, non_finite, empty };

struct Options {
    dnnl_engine_kind_t engine = dnnl_gpu;
    StorageKind storage = StorageKind::mixed;
    std::vector<std::string> primitives; // prefixes of the families' names; empty for all
    std::vector<std::string> sizes{"fixed", "small", "fast", "malformed"};
    std::string kernel; // part of an implementation's name
    Mode mode = Mode::none;
    int repeats = 1;
    uint64_t seed = 1;
    int first = 0, count = -1, percent = 100;
    int shard = 0, shards = 1;
    bool verbose = false, only_builds = false, only_first = false;
    std::string record_path, compare_path, queue_path;
};

class Runner {
public:
    explicit Runner(const Options &options);
    void run_family(const Family &family);
    // Prints the totals, saves the record, and returns the exit status.
    int finish();

private:
    void run_one(const Family &family, const std::string &size, int number, int redraws = 0);
    void run_well_formed(Case &c, const Answer *upstream, Answer &answer);
    void run_malformed(Case &c, const Answer *upstream, Answer &answer);
    Pd create(Case &c, PdRef hint, dnnl_status_t &status);
    void run_implementations(Case &c, PdRef hint, const Pd &pd, const Answer *upstream);
    void run_partition(Case &c);
    void report_failure(const Case &c, const std::string &what);

    Options options_;
    Device device_;
    CaseQueue queue_;
    Record recorded_, upstream_;
    std::string implementation_;
    bool case_failed_ = false;
    int dealt_ = 0, passed_ = 0, failed_ = 0, results_compared_ = 0, statuses_compared_ = 0,
        differentiated_ = 0, redrawn_ = 0;
    std::map<std::string, int> skipped_, by_implementation_;
};
