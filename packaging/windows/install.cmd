@echo off
rem Has the bundle, where it lies, open this user's .lwproj files. "install.cmd --remove" undoes that.
setlocal
set "classes=HKCU\Software\Classes"
if "%~1"=="--remove" (
    reg delete "%classes%\.lwproj" /f
    reg delete "%classes%\Layerwright.Project" /f
    exit /b
)
set "program=%~dp0layerwright-window.exe"
reg add "%classes%\.lwproj" /ve /d Layerwright.Project /f
reg add "%classes%\Layerwright.Project" /ve /d "Layerwright project" /f
reg add "%classes%\Layerwright.Project\DefaultIcon" /ve /d "%program%,0" /f
reg add "%classes%\Layerwright.Project\shell\open\command" /ve /d "\"%program%\" \"%%1\"" /f
