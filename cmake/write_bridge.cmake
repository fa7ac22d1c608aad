# Writes the source of a bridge library: cmake -DNM=nm -DOBJECTS=<list> -DOUTPUT=<file> -P <this file>
#
# The plain xgboost wheel hides its C++ symbols from the dynamic loader, so an adapter cannot link
# against it. The adapter links against its bridge instead. The bridge defines each XGBoost symbol
# that OBJECTS use as a GNU indirect symbol: the dynamic loader calls a function of the bridge to
# learn the address. That function reads a table, which _library.py has filled with the addresses
# in the loaded libxgboost. Calls then go straight to XGBoost, and not through the bridge.

function(list_symbols option type out_names)
  execute_process(COMMAND ${NM} --portability --extern-only ${option} ${OBJECTS}
                  OUTPUT_VARIABLE table COMMAND_ERROR_IS_FATAL ANY)
  # A line is "name type ...". XGBoost's global functions begin with XG. A mangled name spells each
  # function or namespace after its length.
  string(REGEX MATCHALL "\n(XG|_Z[0-9]+XG|_Z[^ \n]*(7xgboost|4dmlc|3enc))[^ \n]* ${type}"
         names "\n${table}")
  list(TRANSFORM names REPLACE "^\n| .$" "")
  list(REMOVE_DUPLICATES names)
  set(${out_names} ${names} PARENT_SCOPE)
endfunction()

# The type w marks a symbol that may be absent. Those that begin with _ZT are the compiler's own.
list_symbols(--undefined-only w optional)
list(FILTER optional EXCLUDE REGEX "^_ZT")
list_symbols(--undefined-only "[^w]" names)
list_symbols(--defined-only "." defined)
list(REMOVE_ITEM names ${defined})
# A function of ours that nobody has defined must stay an error of the linker's.
list(FILTER names EXCLUDE REGEX "9shardwood")
list(SORT names)

list(JOIN names " " required_names)
list(JOIN optional " " optional_names)
list(APPEND names ${optional})
list(LENGTH names count)
set(source "// Written by write_bridge.cmake.
static void* addresses[${count}];

extern \"C\" {
char const* ShardwoodBridgeNames() { return \"${required_names}\"; }
char const* ShardwoodBridgeOptionalNames() { return \"${optional_names}\"; }
void** ShardwoodBridgeAddresses() { return addresses; }

using Function = void();
")
set(index 0)
foreach(name IN LISTS names)
  string(APPEND source "
static Function* Resolve${index}() { return reinterpret_cast<Function*>(addresses[${index}]); }
void Symbol${index}() __asm__(\"${name}\") __attribute__((ifunc(\"Resolve${index}\")));
")
  math(EXPR index "${index} + 1")
endforeach()
file(WRITE ${OUTPUT} "${source}}\n")
