// The parameters of the operation qr. qr_job.h has its contract.
#pragma once

#include "native/core/params.h"
#include "native/core/qr_job.h"
#include "native/core/qr_plan.h"

namespace batchlin {

enum class QrMode { Reduced, Complete, R };

struct QrParams {
  const void* a = nullptr;   // [batch][m][n]
  void* q = nullptr;         // [batch][m][rows()]; null in mode R.
  void* r = nullptr;         // [batch][rows()][n]
  int64_t batch = 1, m = 1;  // At least 1.
  int64_t n = 1;             // 0 only in mode Complete, whose Q is then the identity.
  QrMode mode = QrMode::Reduced;
  Dtype dtype = Dtype::Float32;
  QrPlan plan;
  Watch watch;

  int64_t rows() const { return mode == QrMode::Complete || m < n ? m : n; }

  template <class T>
  QrJob<T> job() const {
    return {.batch = batch,
            .m = m,
            .n = n,
            .a = {static_cast<const T*>(a), n, 1, m * n},
            .r = static_cast<T*>(r),
            .q = static_cast<T*>(q),
            .complete = mode == QrMode::Complete};
  }

  // What is left to do where n is 0.
  template <class T>
  ReflectorJob<T> identity() const {
    ReflectorJob<T> job;
    job.batch = batch, job.m = job.columns = m, job.fromIdentity = true;
    job.c = {static_cast<T*>(q), m, 1, m * m};
    return job;
  }
};

}  // namespace batchlin
