module github.com/rebuf/rebuf/tools/api

go 1.25.0
