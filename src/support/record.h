// Plain data in named fields: what the core is given, and what it gives back. Solvers and
// likelihoods read their own settings from records, so the bindings need not know them.
#pragma once

#include <memory>
#include <string>
#include <string_view>
#include <utility>

#include "support/types.h"

namespace woodbury {

// Copies are cheap, as numbers and fields are shared. Each accessor checks the kind, so that a
// damaged fit gives an error rather than a bad read. An absent field reads as empty.
class Record {
 public:
  enum class Kind { kAbsent, kVector, kMatrix, kIntegers, kFlags, kText, kList };
  using Field = std::pair<std::string, Record>;

  Record() = default;
  Record(double number) : Record(Vector(Vector::Constant(1, number))) {}
  Record(int integer) : Record(Rows{integer}) {}
  Record(bool flag) : Record(Rows{flag ? 1 : 0}, Kind::kFlags) {}
  Record(const char* text) : kind_(Kind::kText), text_(text) {}
  Record(Vector vector);
  Record(Matrix matrix);
  Record(Rows integers, Kind kind = Kind::kIntegers);
  static Record list(std::vector<Field> fields);
  // Of memory that outlives the record.
  static Record view(const ConstMap& numbers, Kind kind);
  // As R counts them, from 1.
  static Record of_positions(const std::vector<Index>& positions);

  Kind kind() const { return kind_; }
  bool present() const { return kind_ != Kind::kAbsent; }

  // A vector counts as a matrix of one column.
  ConstMap matrix() const;
  ConstVectorMap vector() const;
  double number() const;
  Index count() const { return static_cast<Index>(number()); }
  double number_or(double fallback) const { return present() ? number() : fallback; }
  Index count_or(Index fallback) const { return present() ? count() : fallback; }
  bool flag() const { return present() && number() != 0; }
  const Rows& integers() const;
  // Counted from 0, so that R's 0 for "none" becomes -1.
  std::vector<Index> positions() const;
  const std::string& text() const;

  const std::vector<Field>& fields() const;
  const Record& operator[](std::string_view name) const;
  Record& set(std::string_view name, Record value);

 private:
  Kind kind_ = Kind::kAbsent;
  const double* numbers_ = nullptr;
  Index rows_ = 0;
  Index columns_ = 0;
  std::shared_ptr<const void> owner_;
  Rows integers_;
  std::string text_;
  std::shared_ptr<std::vector<Field>> fields_;
};

// Data that a model cannot take. R words the message, since it has the names.
struct Refusal : std::runtime_error {
  explicit Refusal(const char* cause, Record details = {})
      : std::runtime_error(cause), details(std::move(details)) {}

  Record details;
};

}  // namespace woodbury
