# Makes report_page.h, whose kReportPage is index.html with the style and the scripts inside.
function(ingot_embed_report_page target)
  set(folder ${CMAKE_CURRENT_FUNCTION_LIST_DIR})
  set(files index.html style.css charts.js draw.js)
  foreach(file IN LISTS files)
    string(MAKE_C_IDENTIFIER ${file} variable)
    file(READ ${folder}/${file} ${variable})
    set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${folder}/${file})
  endforeach()
  string(CONFIGURE "${index_html}" page @ONLY)
  file(CONFIGURE OUTPUT generated/report_page.h @ONLY CONTENT [[
#pragma once
inline constexpr char kReportPage[] = R"page(@page@)page";
]])
  target_include_directories(${target} SYSTEM PRIVATE ${CMAKE_CURRENT_BINARY_DIR}/generated)
endfunction()
