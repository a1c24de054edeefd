package ftb

var LoadWithLimit = load
