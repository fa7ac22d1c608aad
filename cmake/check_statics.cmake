# Fails if an adapter defines a mutable static variable of XGBoost's:
#   cmake -DNM=nm -DOBJECTS=<list> -P <this file>
#
# XGBoost's headers define some variables, such as a static inside an inline function. An object
# that uses one gets its own copy. The dynamic loader merges such copies only if both libraries
# export them, and the plain xgboost wheel does not. The adapter would then see, say, an empty
# registry where XGBoost sees a full one.

# Regular expressions for the mangled names of variables whose copies do no harm.
set(harmless
  # The text of a failing CHECK. The library that fills this buffer throws it at once.
  "^_ZZN4dmlc15LogMessageFatal5Entry11ThreadLocalEvE6result$"
  # An object without members, which only selects how errors about categories are reported.
  "^_ZN7xgboost8cpu_impl9EncPolicyE$")
list(JOIN harmless "|" harmless)

set(copies "")
foreach(object IN LISTS OBJECTS)
  execute_process(COMMAND ${NM} --format=sysv --defined-only ${object}
                  OUTPUT_VARIABLE table COMMAND_ERROR_IS_FATAL ANY)
  # A line begins with the name and ends with the section. In a mangled name, a further Z marks a
  # function's local variable, and K, R and O are that function's qualifiers.
  string(REGEX MATCHALL "\n_Z+N[KRO]*(7xgboost|4dmlc|3enc)[^\n]*\\|\\.t?(bss|data)[^\n]*"
         lines "${table}")
  list(FILTER lines EXCLUDE REGEX "\\|\\.data\\.rel\\.ro")  # Constants that hold addresses.
  list(TRANSFORM lines REPLACE "^\n| *\\|.*" "" OUTPUT_VARIABLE names)
  list(FILTER names EXCLUDE REGEX "${harmless}")
  cmake_path(GET object FILENAME file)
  foreach(name IN LISTS names)
    string(APPEND copies "  ${file}: ${name}\n")
  endforeach()
endforeach()

if(copies)
  message(FATAL_ERROR
    "The adapter has its own copy of these mutable variables of XGBoost's (c++filt spells them "
    "out):\n${copies}"
    "XGBoost would not see what the adapter stores there, nor the adapter what XGBoost stores. "
    "Call a function that is compiled into libxgboost in place of the inline one, or declare the "
    "variable extern under its mangled name. If a copy does no harm, list it with the reason in "
    "${CMAKE_CURRENT_LIST_FILE}.")
endif()
