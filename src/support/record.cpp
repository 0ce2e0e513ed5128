#include "support/record.h"

namespace woodbury {

Record::Record(Vector vector) : kind_(Kind::kVector), rows_(vector.size()), columns_(1) {
  const auto owned = std::make_shared<const Vector>(std::move(vector));
  numbers_ = owned->data();
  owner_ = owned;
}

Record::Record(Matrix matrix)
    : kind_(Kind::kMatrix), rows_(matrix.rows()), columns_(matrix.cols()) {
  const auto owned = std::make_shared<const Matrix>(std::move(matrix));
  numbers_ = owned->data();
  owner_ = owned;
}

Record::Record(Rows integers, Kind kind) : kind_(kind), integers_(std::move(integers)) {}

Record Record::list(std::vector<Field> fields) {
  Record record;
  record.kind_ = Kind::kList;
  record.fields_ = std::make_shared<std::vector<Field>>(std::move(fields));
  return record;
}

Record Record::view(const ConstMap& numbers, Kind kind) {
  Record record;
  record.kind_ = kind;
  record.numbers_ = numbers.data();
  record.rows_ = numbers.rows();
  record.columns_ = numbers.cols();
  return record;
}

Record Record::of_positions(const std::vector<Index>& positions) {
  Rows counted;
  for (const Index position : positions) counted.push_back(static_cast<int>(position + 1));
  return counted;
}

ConstMap Record::matrix() const {
  require(kind_ <= Kind::kMatrix, "numbers must be stored as doubles");
  return {numbers_, rows_, columns_};
}

ConstVectorMap Record::vector() const { return {matrix().data(), rows_ * columns_}; }

double Record::number() const {
  if (integers_.size() == 1) return integers_[0];
  require(vector().size() == 1, "a setting must be one number");
  return *numbers_;
}

const Rows& Record::integers() const {
  require(!present() || kind_ == Kind::kIntegers || kind_ == Kind::kFlags,
          "positions must be integers");
  return integers_;
}

std::vector<Index> Record::positions() const {
  std::vector<Index> positions(integers().begin(), integers().end());
  for (Index& position : positions) --position;
  return positions;
}

const std::string& Record::text() const {
  require(kind_ == Kind::kText, "a name must be one string");
  return text_;
}

const std::vector<Record::Field>& Record::fields() const {
  require(!present() || kind_ == Kind::kList, "a record must be a list");
  static const std::vector<Field> none;
  return fields_ ? *fields_ : none;
}

const Record& Record::operator[](std::string_view name) const {
  static const Record absent;
  for (const Field& field : fields()) {
    if (field.first == name) return field.second;
  }
  return absent;
}

Record& Record::set(std::string_view name, Record value) {
  kind_ = Kind::kList;
  if (fields_.use_count() != 1) fields_ = std::make_shared<std::vector<Field>>(fields());
  for (Field& field : *fields_) {
    if (field.first != name) continue;
    field.second = std::move(value);
    return *this;
  }
  fields_->emplace_back(name, std::move(value));
  return *this;
}

}  // namespace woodbury
