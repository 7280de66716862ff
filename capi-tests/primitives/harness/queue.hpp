// Shares a run's cases among processes, each taking the next one that is left.
#pragma once

#include <atomic>
#include <string>

class CaseQueue {
public:
    // The processes name one file, which counts the cases taken. With no path, all are this one's.
    explicit CaseQueue(const std::string &path);
    bool is_shared() const { return taken_; }
    // Call it for every case, in the same order in each process. One that has had a failure takes
    // no more: a kernel's fault can ruin its context, and it would fail all that are left.
    bool takes_next(bool has_failed);

private:
    std::atomic<int> *taken_ = nullptr;
    int offered_ = 0;
};
