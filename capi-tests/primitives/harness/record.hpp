// What upstream oneDNN answered to each case, for another library to be held against.
#pragma once

#include <map>

#include "harness/check.hpp"
#include "harness/execute.hpp"

struct Answer {
    std::string problem; // so that a record of other cases is noticed
    dnnl_status_t status = dnnl_success;
    std::string queries;
    std::map<int, Values> results; // by argument
};
using Record = std::map<std::string, Answer>;

void save_record(const Record &record, const std::string &path);
Record load_record(const std::string &path);

// The answers to every query whose result the API fixes, one a line.
std::string query_all(Case &c, PdRef pd);

// Each throws on a difference that the rule of compatibility forbids.
void compare_status(const Answer &upstream, dnnl_status_t status);
void compare_queries(const Answer &upstream, const std::string &queries);
void compare_results(const Answer &upstream, Case &c, const Checker &checker);
